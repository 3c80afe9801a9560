// A tool call's arguments, by name. Nothing is shortened, as a person may decide by them.

import { spelledOut } from "../format.js";
import { html } from "../ui.js";

/**
 * @param {string} json
 * @returns {[string, unknown][]}
 */
function entries(json) {
  try {
    const parsed = JSON.parse(json || "{}");
    if (Object.getPrototypeOf(parsed) === Object.prototype) return Object.entries(parsed);
  } catch {
    // Some tools take free text.
  }
  return [["", json]];
}

/** @param {unknown} value */
const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/**
 * Leaves out the values in `shown`, which are on the screen already.
 * @param {{ json: string, shown?: unknown[] }} props
 */
export function Arguments({ json, shown = [] }) {
  const rest = entries(json).filter(([, value]) => value !== null && !shown.includes(value));
  if (!rest.length) return null;
  return html`
    <dl class="facts arguments" tabindex="0">
      ${rest.map(
        ([name, value]) => html`
          <dt>${spelledOut(name)}</dt>
          <dd>${spelledOut(textOf(value))}</dd>
        `,
      )}
    </dl>
  `;
}
