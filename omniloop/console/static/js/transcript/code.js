// A block of code, highlighted.

import hljs from "../../vendor/highlight.js";
import { html, useMemo } from "../ui.js";
import { CopyButton } from "../widgets/copy-button.js";

const MAX_HIGHLIGHTED_CHARACTERS = 30_000;

// The page's only source of markup, and the only one that its CSP allows. It escapes its input.
const rules = {
  /** @type {(text: string, language: string) => string} */
  createHTML: (text, language) => hljs.highlight(text, { language }).value,
};
const highlighter = globalThis.trustedTypes?.createPolicy("highlight", rules) ?? rules;

/** @param {{ text: string, language: string }} props */
export function Code({ text, language }) {
  const code = useMemo(() => {
    if (text.length > MAX_HIGHLIGHTED_CHARACTERS || !hljs.getLanguage(language)) {
      return html`<code key="plain">${text}</code>`;
    }
    const markup = { __html: highlighter.createHTML(text, language) };
    return html`<code key="highlighted" dangerouslySetInnerHTML=${markup} />`;
  }, [text, language]);
  return html`
    <figure class="code">
      <figcaption>
        <span class="clipped">${language}</span>
        <${CopyButton} text=${text} />
      </figcaption>
      <pre tabindex="0">${code}</pre>
    </figure>
  `;
}
