import { html, useState } from "../ui.js";
import { Icon } from "./icon.js";

/**
 * Follows `isOpen` until a person opens or closes it. What is folded away is not drawn.
 * @param {{ summary: Children, isOpen?: boolean, children: Children, class?: string }} props
 */
export function Fold({ summary, isOpen = false, children, ...rest }) {
  const [chosen, choose] = useState(/** @type {boolean | null} */ (null));
  const open = chosen ?? isOpen;
  const toggle = (/** @type {Event} */ event) => {
    event.preventDefault();
    choose(!open);
  };
  return html`
    <details open=${open} ...${rest}>
      <summary onClick=${toggle}>
        ${summary}
        <${Icon} name="chevron" />
      </summary>
      ${open && html`<div class="folded">${children}</div>`}
    </details>
  `;
}
