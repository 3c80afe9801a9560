// The lines that a terminal would be left showing, with their colours. It draws nothing.

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: They are what it looks for.
const CONTROL =
  /\x1b\[([0-?]*)[ -/]*([@-~]|$)|\x1b[\]P_^][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0a-\x1f\x7f]/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: They are what it looks for.

// In a longer line the cursor can only go to the start, so that no output takes long to read.
const MAX_WIDTH = 1000;
// The page has one readable shade of each, in the order of their codes.
const COLOURS = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", ""];
const PLAIN = 7;
const COLOUR = 7;
/** @type {[string, number, number[], number][]} A class, its bit, the codes for on, and for off. */
const EFFECTS = [
  ["bold", 8, [1], 22],
  ["italic", 16, [3], 23],
  ["underlined", 32, [4, 21], 24],
];

/** @typedef {{ text: string, styles: string }} Line Each character's style is one of `styles`. */

/** @param {number[]} shares Of red, green and blue. */
function nearest(shares) {
  const [least, most] = [Math.min(...shares), Math.max(...shares)];
  if (most - least <= most / 5) return PLAIN;
  return shares.reduce((code, it, index) => code | (Number(it > (least + most) / 2) << index), 0);
}

/** @param {number[]} codes It takes its own from the front. */
function extendedColour(codes) {
  if (codes.shift() === 2) return nearest(codes.splice(0, 3));
  const index = codes.shift() ?? PLAIN;
  if (index < 16) return index % 8;
  return index > 231
    ? PLAIN
    : nearest([36, 6, 1].map((step) => Math.floor((index - 16) / step) % 6));
}

/**
 * @param {number} before
 * @param {string} parameters
 */
function restyled(before, parameters) {
  let style = before;
  const codes = parameters.replace("::", ":").split(/[;:]/, 64).map(Number);
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    if (code === 0) style = PLAIN;
    else if (code === 38) style = (style & ~COLOUR) | extendedColour(codes);
    else if (code === 48 || code === 58) extendedColour(codes);
    else if (/^[39]\d$/.test(`${code}`)) style = (style & ~COLOUR) | Math.min(code % 10, PLAIN);
    for (const [, bit, on, off] of EFFECTS) {
      if (on.includes(code)) style |= bit;
      else if (code === off) style &= ~bit;
    }
  }
  return style;
}

class Screen {
  /** @type {Line[]} */
  lines = [{ text: "", styles: "" }];
  #row = 0;
  #column = 0;
  #style = PLAIN;

  /** @param {string} text */
  write(text) {
    const line = this.lines[this.#row];
    const [start, end] = [this.#column, this.#column + text.length];
    const over = (/** @type {string} */ old, /** @type {string} */ added, blank = " ") =>
      start === old.length
        ? old + added
        : old.slice(0, start).padEnd(start, blank) + added + old.slice(end);
    if (!text) return;
    line.text = over(line.text, text);
    line.styles = over(line.styles, String.fromCharCode(this.#style).repeat(text.length), "\x07");
    this.#column = end;
  }

  /** @param {string} action A control character, or the last letter of a sequence. */
  act(action, parameters = "") {
    const count = Number(parameters) || 1;
    if (action === "m") this.#style = restyled(this.#style, parameters);
    else if (action === "\n") this.#goTo(this.#row + 1, 0);
    else if (action === "\r") this.#goTo(this.#row, 0);
    else if (this.lines[this.#row].text.length > MAX_WIDTH) return;
    else if (action === "\b" || action === "D") this.#goTo(this.#row, this.#column - count);
    else if (action === "C") this.#goTo(this.#row, this.#column + count);
    else if (action === "G") this.#goTo(this.#row, count - 1);
    else if (action === "A") this.#goTo(this.#row - count, this.#column);
    else if (action === "F") this.#goTo(this.#row - count, 0);
    else if (action === "B") this.#goTo(this.#row + count, this.#column);
    else if (action === "K") this.#cut(parameters === "2" ? 0 : this.#column);
  }

  /**
   * @param {number} row
   * @param {number} column
   */
  #goTo(row, column) {
    this.#row = Math.max(Math.min(row, this.lines.length), 0);
    this.lines[this.#row] ??= { text: "", styles: "" };
    this.#column = Math.max(Math.min(column, MAX_WIDTH), 0);
    const { length } = this.lines[this.#row].text;
    if (length > MAX_WIDTH) this.#cut(0);
  }

  /** @param {number} length */
  #cut(length) {
    const { text, styles } = this.lines[this.#row];
    this.lines[this.#row] = { text: text.slice(0, length), styles: styles.slice(0, length) };
  }
}

/** @param {string} output */
export function terminalLines(output) {
  const screen = new Screen();
  const text = output.replaceAll(/(?<!\r)\r+(?=\n|$)/g, "");
  let at = 0;
  for (const { 0: whole, 1: parameters, 2: letter, index } of text.matchAll(CONTROL)) {
    screen.write(text.slice(at, index));
    screen.act(letter ?? whole, parameters);
    at = index + whole.length;
  }
  screen.write(text.slice(at));
  return screen.lines.slice(0, screen.lines.findLastIndex((line) => line.text.trim()) + 1);
}

/**
 * The pieces of a line that each have one style.
 * @param {Line} line
 */
export function runsOf({ text, styles }) {
  const runs = [];
  for (let start = 0, end = 1; start < text.length; end++) {
    if (styles[end] === styles[start]) continue;
    const style = styles.charCodeAt(start);
    const effects = EFFECTS.flatMap(([name, bit]) => (style & bit ? name : []));
    runs.push({
      text: text.slice(start, end),
      classes: [COLOURS[style & COLOUR], ...effects].join(" ").trim(),
    });
    start = end;
  }
  return runs;
}
