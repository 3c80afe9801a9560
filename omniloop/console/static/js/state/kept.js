// Whatever a person has typed or chosen and not sent yet. It outlives a reload of its tab.

import { Signal } from "../ui.js";

/** @type {Map<string, { value: any, changed: Signal }>} */
const entries = new Map();

/** @param {string} key */
function entryOf(key) {
  const entry = entries.get(key) ?? {
    value: JSON.parse(sessionStorage.getItem(key) ?? "null"),
    changed: new Signal(),
  };
  entries.set(key, entry);
  return entry;
}

/**
 * @template T
 * @param {string} key
 * @param {T} otherwise
 * @returns {T}
 */
export const recall = (key, otherwise) => entryOf(key).value ?? otherwise;

/**
 * @param {string} key
 * @param {unknown} value With null, the key is forgotten.
 */
export function keep(key, value) {
  Object.assign(entryOf(key), { value }).changed.send();
  sessionStorage.removeItem(key);
  try {
    if (value !== null) sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    // Past the browser's quota, it lasts as long as the page.
  }
}

/**
 * @template T
 * @param {string} key
 * @param {T} otherwise
 * @returns {[T, (value: T | null) => void]}
 */
export function useKept(key, otherwise) {
  entryOf(key).changed.use();
  return [recall(key, otherwise), (value) => keep(key, value)];
}
