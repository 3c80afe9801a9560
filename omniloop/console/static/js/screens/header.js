import { t } from "../language.js";
import { update } from "../state/page.js";
import { html, useEffect } from "../ui.js";
import { IconButton } from "../widgets/icon.js";

/** A screen's top bar. Its title is also the tab's. */
export function Header({ title, detail, children }) {
  useEffect(() => {
    document.title = `${title} · omniloop`;
  }, [title]);
  return html`
    <header class="top">
      <${IconButton} id="open-drawer" icon="menu" label=${t("Sessions")}
        onClick=${() => update({ isDrawerOpen: true })} />
      <div class="titles">
        <h1 class="clipped">${title}</h1>
        ${detail && html`<p class="clipped faint">${detail}</p>`}
      </div>
      ${children}
    </header>`;
}
