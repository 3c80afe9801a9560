// Markdown as elements, built from markdown-it's tokens. No HTML is ever parsed.

import MarkdownIt from "../../vendor/markdown-it.js";
import { t } from "../language.js";
import { Component, h, html } from "../ui.js";
import { Code } from "./code.js";

const MAX_CHARACTERS = 300_000;
const UNSETTLED_BLOCKS = 2; // More text can still turn these into something else.
const TASK = /^\[([ xX])\] +/;
const LINKABLE = /^(https?|mailto):/i;

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true });

/** @typedef {ReturnType<typeof parser.parse>[number]} Token */

/** @param {{ href: string, children?: Children }} props */
function Link({ href, children }) {
  if (!LINKABLE.test(href)) return html`<span title=${href}>${children}</span>`;
  return html`<a href=${href} title=${href} target="_blank" rel="noreferrer">${children}</a>`;
}

/**
 * @param {Token} token
 * @returns {Children}
 */
function leaf(token) {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? []);
    case "fence":
    case "code_block":
      return html`<${Code} text=${token.content} language=${token.info.trim().split(/\s/)[0]} />`;
    case "code_inline":
      return h("code", null, token.content);
    case "image": // Loading it would tell its host whatever the model put in its address.
      return html`
        <${Link} href=${token.attrGet("src")}>${token.content || token.attrGet("src")}<//>
      `;
    case "softbreak":
    case "hardbreak":
    case "hr":
      return h(token.tag, null);
    default:
      return token.content;
  }
}

/**
 * @param {Token} token
 * @param {Children[]} children
 */
function branch(token, children) {
  if (token.hidden) return children;
  if (token.tag === "a") return html`<${Link} href=${token.attrGet("href")}>${children}<//>`;
  if (token.tag === "table")
    return html`<div class="wide" tabindex="0">
      <table>
        ${children}
      </table>
    </div>`;
  const alignment = token.attrGet("style")?.toString().replace("text-align:", "");
  return h(token.tag, { class: alignment, start: token.attrGet("start") ?? undefined }, children);
}

/**
 * Takes "[ ]" or "[x]" from the start of a list's item, and gives the box to draw for it.
 * @param {Token} inline
 */
function takeBox({ children }) {
  const [first] = children ?? [];
  const [mark, state] = (first?.type === "text" && TASK.exec(first.content)) || [];
  if (!mark) return null;
  first.content = first.content.slice(mark.length);
  const label = state === " " ? t("To do") : t("Done");
  return html`<input type="checkbox" disabled checked=${state !== " "} aria-label=${label} />`;
}

/** @param {Token[]} tokens */
function elements(tokens) {
  /** @type {{ token: Token, children: Children[] }[]} */
  const stack = [{ token: tokens[0], children: [] }];
  for (const [index, token] of tokens.entries()) {
    if (token.type === "inline" && tokens[index - 2]?.type === "list_item_open") {
      stack.at(-1)?.children.push(takeBox(token));
    }
    if (token.nesting > 0) {
      stack.push({ token, children: [] });
    } else {
      const opened = token.nesting < 0 && stack.pop();
      stack.at(-1)?.children.push(opened ? branch(opened.token, opened.children) : leaf(token));
    }
  }
  return stack[0].children;
}

/** @typedef {{ text: string, isStreaming?: boolean }} Props */

/**
 * While it streams, only the last blocks are parsed again.
 * @extends {Component<Props>}
 */
export class Markdown extends Component {
  /** @type {Children[]} */
  #settled = [];
  #settledLength = 0;

  /** @param {Props} props */
  shouldComponentUpdate({ text, isStreaming }) {
    return text !== this.props.text || isStreaming !== this.props.isStreaming;
  }

  /** @param {Props} props */
  render({ text, isStreaming }) {
    if (text.length > MAX_CHARACTERS) return html`<div class="markdown plain">${text}</div>`;
    const blocks = isStreaming ? this.#streamed(text) : elements(parser.parse(text, {}));
    return html`<div class="markdown">${blocks}</div>`;
  }

  /** @param {string} text */
  #streamed(text) {
    const rest = text.slice(this.#settledLength);
    const tokens = parser.parse(rest, {});
    const blocks = elements(tokens);
    if (blocks.length > UNSETTLED_BLOCKS) {
      const starts = tokens.filter((token) => token.level === 0 && token.nesting >= 0);
      const [line] = starts.at(-UNSETTLED_BLOCKS)?.map ?? [0];
      const lineEnd = [...rest.matchAll(/\r\n?|\n/g)][line - 1];
      this.#settledLength += lineEnd.index + lineEnd[0].length;
      this.#settled.push(...blocks.splice(0, blocks.length - UNSETTLED_BLOCKS));
    }
    return [...this.#settled, ...blocks];
  }
}
