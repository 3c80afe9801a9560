// The frame: the sidebar, the banners and the screen that the address names.

import { problem } from "../format.js";
import { t } from "../language.js";
import { catalogue } from "../state/catalogue.js";
import { changed, dismiss, page, place } from "../state/page.js";
import { html } from "../ui.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Compare } from "./compare.js";
import { Session } from "./session.js";
import { Settings } from "./settings.js";
import { Sidebar } from "./sidebar.js";

function Screen() {
  const { screen, ids } = place();
  if (screen === "settings") return html`<${Settings} />`;
  if (screen === "compare") return html`<${Compare} ids=${ids} />`;
  return html`<${Session} id=${ids[0]} />`;
}

function Banners() {
  const trouble = {
    outage: t("The connection is down. Reconnecting… Nothing is lost."),
    locked: t("The console has restarted. Open the new link that it printed."),
  }[page.trouble];
  return html`
    <div role="status">
      ${trouble && html`<p class="banner warning"><${Icon} name="alert" />${trouble}</p>`}
    </div>
    ${
      catalogue.is_demo &&
      html`<p class="banner">
        ${t("Demo: the model is scripted. The engines and their tools are real.")}
      </p>`
    }`;
}

const Toast = ({ error }) => html`
  <div class="callout ${error.tone ?? "bad"}">
    <p>${problem(error)}</p>
    <${IconButton} icon="close" label=${t("Close")} onClick=${() => dismiss(error)} />
  </div>`;

export function App() {
  changed.use();
  return html`
    <${Sidebar} />
    <main inert=${page.isDrawerOpen}>
      <${Banners} />${catalogue.settings && html`<${Screen} />`}
    </main>
    <div class="toasts" aria-live="assertive">
      ${page.toasts.map((error) => html`<${Toast} error=${error} />`)}
    </div>`;
}
