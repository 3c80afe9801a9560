// A session's engine and its status, and what is wrong with an engine.

import { age } from "../format.js";
import { t } from "../language.js";
import { engineName } from "../state/catalogue.js";
import { html } from "../ui.js";
import { CopyButton } from "./copy-button.js";

export const EngineBadge = ({ id }) =>
  html`<span class="badge" data-engine=${id}>${engineName(id)}</span>`;

export const EngineDot = ({ id }) => html`<span class="dot" data-engine=${id} />`;

export function Status({ session }) {
  if (session.open_interaction_count) return html`<span class="status warning">${t("Needs you")}</span>`;
  if (session.running_turn_id) {
    return html`<span class="status busy"><span class="spinner" />${t("Working")}</span>`;
  }
  const words = session.queued_turn_ids ? t("Queued") : age(session.update_time);
  return html`<span class="status">${words}</span>`;
}

export const Problem = ({ message, fix }) => html`
  <p>${message}</p>
  ${fix && html`<p class="fix"><code>${fix}</code><${CopyButton} text=${fix} /></p>`}`;
