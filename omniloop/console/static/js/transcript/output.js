// A command's output, as a terminal would show it.

import { html, useMemo } from "../ui.js";
import { Excerpt } from "./excerpt.js";
import { runsOf, terminalLines } from "./terminal.js";

const LINES = 12;

/** @param {{ text: string, classes: string }} run */
const drawRun = ({ text, classes }) =>
  classes ? html`<span class=${classes}>${text}</span>` : text;

/** @param {import("./terminal.js").Line[]} lines */
function draw(lines) {
  const runs = lines.map((line, index) => [index > 0 && "\n", runsOf(line).map(drawRun)]);
  return html`<pre class="output" tabindex="0">${runs}</pre>`;
}

/** @param {{ text: string }} props */
export function Output({ text }) {
  const lines = useMemo(() => terminalLines(text), [text]);
  return (
    lines.length > 0 && html`<${Excerpt} lines=${lines} count=${LINES} fromEnd draw=${draw} />`
  );
}
