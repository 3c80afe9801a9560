import { html, useState } from "../ui.js";
import { Icon } from "./icon.js";

/** Follows `isOpen` until a person opens or closes it. What is folded away is not drawn. */
export function Fold({ summary, isOpen = false, children, ...rest }) {
  const [chosen, choose] = useState(null);
  const open = chosen ?? isOpen;
  const onToggle = ({ target }) => target.open === open || choose(target.open);
  return html`
    <details open=${open} onToggle=${onToggle} ...${rest}>
      <summary>${summary}<${Icon} name="chevron" /></summary>
      ${open && html`<div class="folded">${children}</div>`}
    </details>`;
}
