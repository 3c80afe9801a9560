// The first or the last of many lines, until a person asks for all.

import { number } from "../format.js";
import { t } from "../language.js";
import { html, useState } from "../ui.js";

const SLACK = 2; // The button takes room too.

export function Excerpt({ lines, count, fromEnd, draw }) {
  const [isWhole, setWhole] = useState(false);
  if (isWhole || lines.length <= count + SLACK) return draw(lines);
  const button = html`
    <button class="more" onClick=${() => setWhole(true)}>
      ${t("Show all {count} lines", { count: number(lines.length) })}
    </button>`;
  return fromEnd ? [button, draw(lines.slice(-count))] : [draw(lines.slice(0, count)), button];
}
