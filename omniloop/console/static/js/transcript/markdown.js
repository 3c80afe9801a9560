// Markdown as elements, built from markdown-it's tokens. No HTML is ever parsed.

import MarkdownIt from "../../vendor/markdown-it.js";
import { Component, h, html } from "../ui.js";
import { Code } from "./code.js";

const MAX_CHARACTERS = 300_000;
const UNSETTLED_BLOCKS = 2; // More text can still turn these into something else.
const LINKABLE = /^(https?|mailto):/i;

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true });

function Link({ href, children }) {
  if (!LINKABLE.test(href)) return html`<span title=${href}>${children}</span>`;
  return html`<a href=${href} title=${href} target="_blank" rel="noreferrer">${children}</a>`;
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return elements(token.children);
    case "fence":
    case "code_block":
      return html`<${Code} text=${token.content} language=${token.info.trim().split(/\s/)[0]} />`;
    case "code_inline":
      return h("code", null, token.content);
    case "image": // Loading it would tell its host whatever the model put in its address.
      return h(Link, { href: token.attrGet("src") }, token.content || token.attrGet("src"));
    case "softbreak":
    case "hardbreak":
    case "hr":
      return h(token.tag, null);
    default:
      return token.content;
  }
}

function branch(token, children) {
  if (token.hidden) return children;
  if (token.tag === "a") return h(Link, { href: token.attrGet("href") }, children);
  if (token.tag === "table") return html`<div class="wide"><table>${children}</table></div>`;
  const alignment = token.attrGet("style")?.replace("text-align:", "");
  return h(token.tag, { class: alignment, start: token.attrGet("start") ?? undefined }, children);
}

function elements(tokens) {
  const stack = [{ children: [] }];
  for (const token of tokens) {
    if (token.nesting > 0) {
      stack.push({ token, children: [] });
    } else {
      const opened = token.nesting < 0 && stack.pop();
      stack.at(-1).children.push(opened ? branch(opened.token, opened.children) : leaf(token));
    }
  }
  return stack[0].children;
}

/** While it streams, only the last blocks are parsed again. */
export class Markdown extends Component {
  #settled = [];
  #settledLength = 0;

  render({ text, isStreaming }) {
    if (text.length > MAX_CHARACTERS) return html`<div class="markdown plain">${text}</div>`;
    const blocks = isStreaming ? this.#streamed(text) : elements(parser.parse(text, {}));
    return html`<div class="markdown">${blocks}</div>`;
  }

  #streamed(text) {
    const rest = text.slice(this.#settledLength);
    const tokens = parser.parse(rest, {});
    const blocks = elements(tokens);
    if (blocks.length > UNSETTLED_BLOCKS) {
      const starts = tokens.filter((token) => token.level === 0 && token.nesting >= 0);
      const [line] = starts.at(-UNSETTLED_BLOCKS).map;
      const lineEnd = [...rest.matchAll(/\r\n?|\n/g)][line - 1];
      this.#settledLength += lineEnd.index + lineEnd[0].length;
      this.#settled.push(...blocks.splice(0, blocks.length - UNSETTLED_BLOCKS));
    }
    return [...this.#settled, ...blocks];
  }
}
