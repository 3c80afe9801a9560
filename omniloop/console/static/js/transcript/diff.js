// A unified diff, coloured and numbered.

import { relative } from "../format.js";
import { html } from "../ui.js";
import { Excerpt } from "./excerpt.js";

const LINES = 40;
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

function rows(diff) {
  const lines = diff.replace(/\r?\n$/, "").split(/\r?\n/);
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  let [before, after] = [NaN, NaN];
  return (firstHunk < 0 ? [] : lines.slice(firstHunk)).map((text) => {
    const kind = KINDS[text[0]] ?? "same";
    if (text[0] === "@") [, before, after] = /^@@ -(\d+)\S* \+(\d+)/.exec(text) ?? [];
    const old = kind === "same" || kind === "removed" ? before++ : "";
    return { kind, text, old, new: kind === "same" || kind === "added" ? after++ : "" };
  });
}

const drawRows = (shown) => html`
  <div class="wide"><div class="rows">
    ${shown.map(
      (row) => html`
        <div class=${row.kind} data-old=${row.old || ""} data-new=${row.new || ""}>
          <span>${row.text}</span>
        </div>`,
    )}
  </div></div>`;

export function Diff({ path = "", unified_diff = "", cwd }) {
  const all = rows(unified_diff);
  const count = (kind) => all.filter((row) => row.kind === kind).length;
  return html`
    <figure class="diff">
      <figcaption>
        <span class="clipped">${relative(path, cwd)}</span>
        <span class="good">+${count("added")}</span><span class="bad">−${count("removed")}</span>
      </figcaption>
      <${Excerpt} lines=${all} count=${LINES} draw=${drawRows} />
    </figure>`;
}
