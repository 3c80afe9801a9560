// The page's own words. English is the key, and chinese.js has the other language.

import { CHINESE } from "./chinese.js";
import { preferences } from "./state/preferences.js";

/**
 * Each `{name}` in the words is replaced by that one of the `values`.
 * @param {string} english
 * @param {Record<string, unknown>} values
 */
export function t(english, values = {}) {
  const text = preferences.language === "zh-CN" ? (CHINESE[english] ?? english) : english;
  return text.replace(/\{(\w+)\}/g, (_, name) => `${values[name]}`);
}
