// A tool call's arguments, by name. Nothing is shortened, as a person may decide by them.

import { spelledOut } from "../format.js";
import { html } from "../ui.js";

function entries(json) {
  try {
    const parsed = JSON.parse(json);
    if (Object.getPrototypeOf(parsed) === Object.prototype) return Object.entries(parsed);
  } catch {
    // Some tools take free text.
  }
  return [["", json]];
}

/** Leaves out the values in `shown`, which are on the screen already. */
export function Arguments({ json = "{}", shown = [] }) {
  const rest = entries(json).filter(([, value]) => value !== null && !shown.includes(value));
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  if (!rest.length) return null;
  return html`
    <dl class="facts arguments">
      ${rest.map(
        ([name, value]) => html`<dt>${spelledOut(name)}</dt><dd>${spelledOut(text(value))}</dd>`,
      )}
    </dl>`;
}
