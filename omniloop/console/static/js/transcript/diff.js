// A unified diff, coloured and numbered.

import { relative, spelledOut } from "../format.js";
import { html } from "../ui.js";
import { Excerpt } from "./excerpt.js";

const LINES = 40;
const NO_FILE = "/dev/null";
/** @type {Record<string, string>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk", "*": "hunk" };

/** @typedef {{ kind: string, text: string, old: number, new: number }} Row 0 is no number. */

/**
 * @param {string[]} lines
 * @returns {Row[]}
 */
function rowsOf(lines) {
  let [before, after] = [NaN, NaN];
  return lines.map((text) => {
    const kind = KINDS[text[0]] ?? "same";
    if (text[0] === "@") [, before, after] = (/^@@ -(\d+)\S* \+(\d+)/.exec(text) ?? []).map(Number);
    const old = kind === "same" || kind === "removed" ? before++ : 0;
    const now = kind === "same" || kind === "added" ? after++ : 0;
    return { kind, text, old: old || 0, new: now || 0 };
  });
}

/** @param {string} diff */
const linesOf = (diff) => diff.replace(/\r?\n$/, "").split(/\r?\n/);

/** @param {string} diff One file's, whose headers are left out. */
export function hunkRows(diff) {
  const lines = linesOf(diff);
  const first = lines.findIndex((line) => line.startsWith("@@"));
  return first < 0 ? [] : rowsOf(lines.slice(first));
}

/** @param {Api["FileDiff"]} diff */
export function effectOf({ unifiedDiff }) {
  const [, from, to] = /^--- ([^\t\n]*).*\n\+\+\+ ([^\t\n]*)/m.exec(unifiedDiff) ?? [];
  if (from === NO_FILE || to === NO_FILE) return { effect: to === NO_FILE ? "delete" : "create" };
  const isSame = from === to || from?.replace(/^a\//, "b/") === to;
  return isSame ? { effect: "edit" } : { effect: "rename", from };
}

/** @param {{ row: Row, children?: Children }} props */
export const DiffLine = ({ row, children }) => html`
  <div class=${row.kind} data-old=${row.old || ""} data-new=${row.new || ""}>
    ${children}
    <span>${spelledOut(row.text)}</span>
  </div>
`;

/** @param {{ rows: Row[] }} props */
function Rows({ rows }) {
  const draw = (/** @type {Row[]} */ shown) => html`
    <div class="rows">${shown.map((row) => html`<${DiffLine} row=${row} />`)}</div>
  `;
  return html`<${Excerpt} lines=${rows} count=${LINES} draw=${draw} />`;
}

/** @param {{ insertions: number, deletions: number }} props */
export const Counts = ({ insertions, deletions }) => html`
  <span class="good">+${insertions}</span>
  <span class="bad">−${deletions}</span>
`;

/** @param {{ diff: Api["FileDiff"], cwd: string }} props */
export function Diff({ diff, cwd }) {
  const rows = hunkRows(diff.unifiedDiff);
  const count = (/** @type {string} */ kind) => rows.filter((row) => row.kind === kind).length;
  const paths = [effectOf(diff).from ?? [], diff.path].flat().map((path) => relative(path, cwd));
  return html`
    <figure class="diff">
      <figcaption>
        <span class="path">${paths.join(" → ")}</span>
        <${Counts} insertions=${count("added")} deletions=${count("removed")} />
      </figcaption>
      <${Rows} rows=${rows} />
    </figure>
  `;
}

/** @param {{ text: string }} props What an edit would do. It has no line numbers. */
export const ProposedDiff = ({ text }) =>
  html`<div class="diff proposed"><${Rows} rows=${rowsOf(linesOf(text))} /></div>`;
