import { t } from "../language.js";
import { waitingCount } from "../state/attention.js";
import { page, update } from "../state/page.js";
import { html, useLayoutEffect } from "../ui.js";
import { IconButton } from "../widgets/icon.js";

/**
 * A screen's top bar. Its title is also the tab's, after the number of sessions that wait.
 * @param {{ title: string, detail?: string, children?: Children }} props
 */
export function Header({ title, detail, children }) {
  const count = page.trouble ? 0 : waitingCount();
  const whole = `${count ? `(${count}) ${t("Needs you")} · ` : ""}${title} · omniloop`;
  useLayoutEffect(() => {
    document.title = whole;
  }, [whole]);
  return html`
    <header class="top">
      <${IconButton}
        id="open-drawer"
        icon="menu"
        label=${t("Sessions")}
        data-waiting=${count > 0}
        onClick=${() => update({ isDrawerOpen: true })}
      />
      <div class="titles">
        <h1 class="clipped" title=${title}>${title}</h1>
        ${detail && html`<p class="clipped faint" title=${detail}>${detail}</p>`}
      </div>
      ${children}
    </header>
  `;
}
