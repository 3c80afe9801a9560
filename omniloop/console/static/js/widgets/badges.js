// A session's engine and its status, and what is wrong with an engine.

import { age } from "../format.js";
import { t } from "../language.js";
import { engineName } from "../state/catalogue.js";
import { changed, page } from "../state/page.js";
import { isBusy, isWaiting } from "../state/sessions.js";
import { html } from "../ui.js";
import { CopyButton } from "./copy-button.js";

/** @param {{ id: string }} props */
export const EngineBadge = ({ id }) =>
  html`<span class="badge" data-engine=${id}>${engineName(id)}</span>`;

/** @param {{ id: string }} props */
export const EngineDot = ({ id }) => html`<span class="dot" data-engine=${id} />`;

/**
 * Says that something goes on, but only while the page can know that.
 * @param {{ label: string, children?: Children }} props
 */
export function Busy({ label, children }) {
  changed.use();
  if (page.trouble) return html`<span class="status unknown">${t("Not known now")}</span>`;
  return html`
    <span class="status busy">
      <span class="spinner" />
      ${label}${children}
    </span>
  `;
}

/** @param {{ session: Session, idle?: string }} props */
export function Status({ session, idle = age(session.updateTime) }) {
  if (isWaiting(session) && !page.trouble) {
    return html`<span class="status warning">${t("Needs you")}</span>`;
  }
  if (isBusy(session)) {
    return html`<${Busy} label=${session.runningTurnId ? t("Working") : t("Queued")} />`;
  }
  const hasFailed = session.state === "SESSION_STATE_FAILED";
  return html`
    <span class="status ${hasFailed ? "bad" : ""}">${hasFailed ? t("Failed") : idle}</span>
  `;
}

/** @param {Api["Problem"]} props */
export const Problem = ({ message, fix }) => html`
  <p>${message}</p>
  ${
    fix &&
    html`
      <p class="fix">
        <code>${fix}</code>
        <${CopyButton} text=${fix} />
      </p>
    `
  }
`;
