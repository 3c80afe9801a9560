// The first or the last of many lines, until a person asks for all.

import { number } from "../format.js";
import { t } from "../language.js";
import { html, useState } from "../ui.js";

const SLACK = 2; // The button takes room too.

/**
 * @template Line
 * @param {{ lines: Line[], count: number, fromEnd?: boolean, draw: (lines: Line[]) => Children }}
 *   props
 */
export function Excerpt({ lines, count, fromEnd, draw }) {
  const [isWhole, setWhole] = useState(false);
  if (lines.length <= count + SLACK) return draw(lines);
  const button = html`
    <button class="more" aria-expanded=${isWhole} onClick=${() => setWhole(!isWhole)}>
      ${isWhole ? t("Show fewer") : t("Show all {count} lines", { count: number(lines.length) })}
    </button>
  `;
  if (fromEnd) return [button, draw(isWhole ? lines : lines.slice(-count))];
  return [draw(isWhole ? lines : lines.slice(0, count)), button];
}
