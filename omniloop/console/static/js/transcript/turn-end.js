// How a turn ended, what it used, and the way to fork there.

import { call } from "../channel.js";
import { dotted, duration, usage } from "../format.js";
import { t } from "../language.js";
import { HandOffDialog } from "../screens/hand-off.js";
import { can } from "../state/catalogue.js";
import { go, toast } from "../state/page.js";
import { isSubagent, remember } from "../state/sessions.js";
import { html, useState } from "../ui.js";
import { Fold } from "../widgets/fold.js";
import { Icon } from "../widgets/icon.js";
import { Code } from "./code.js";

const causes = () => ({
  AUTH: t("The provider refused the key"),
  RATE_LIMIT: t("The provider is limiting requests"),
  QUOTA: t("The account has no credit or quota left"),
  REFUSAL: t("The model or its provider declined to answer"),
  SERVER: t("The provider had an error"),
  TRANSPORT: t("The connection to the provider failed"),
  INVALID_REQUEST: t("The prompt was rejected"),
  CONTEXT_WINDOW_EXCEEDED: t("The conversation is too long for the model. Try /compact"),
  STALLED: t("The engine went silent"),
  LIMIT_EXCEEDED: t("The turn passed one of omniloop's limits"),
  ROUTE_UNAVAILABLE: t("There is no route to a model"),
  SANDBOX_UNAVAILABLE: t("The sandbox cannot be enforced"),
  ENGINE_UNAVAILABLE: t("The engine is unavailable"),
  ENGINE_CRASHED: t("The engine crashed"),
  SHUTDOWN: t("The engine was stopped"),
  ENGINE_ERROR: t("The engine failed"),
  NATIVE_STATE_LOST: t("The engine's own record of the session is gone"),
  MCP_UNAVAILABLE: t("An MCP server is unavailable"),
  INVALID_RESULT: t("The answer does not fit its schema"),
});

const verdicts = () => ({
  TURN_END_REASON_COMPLETED: ["good", "check", t("Done")],
  TURN_END_REASON_CANCELLED: ["warning", "stop", t("Stopped")],
  TURN_END_REASON_MAX_TOKENS: ["warning", "alert", t("The model reached its output limit")],
  TURN_END_REASON_STEP_BUDGET: ["warning", "stop", t("Stopped at its limit of model calls")],
  TURN_END_REASON_TOKEN_BUDGET: ["warning", "stop", t("Stopped at its limit of tokens")],
  TURN_END_REASON_TIME_BUDGET: ["warning", "stop", t("Stopped at its limit of time")],
  TURN_END_REASON_COST_BUDGET: ["warning", "stop", t("Stopped at its limit of cost")],
});

function HandOffButton({ session, code }) {
  const [isOpen, setOpen] = useState(false);
  const isStateLost = code === "NATIVE_STATE_LOST";
  return html`
    <div class="actions">
      <button onClick=${() => setOpen(true)}><${Icon} name="handoff" />${t("Hand off")}</button>
    </div>
    ${
      isOpen &&
      html`<${HandOffDialog} session=${session} isStateLost=${isStateLost}
        onClose=${() => setOpen(false)} />`
    }`;
}

const Failure = ({ code, message, retryable, suggests_hand_off, session }) => html`
  <div class="callout bad failure">
    <h3><${Icon} name="alert" />${causes()[code] ?? t("Failed")}<code>${code}</code></h3>
    <p>${message}</p>
    ${
      retryable && html`<p class="faint">${t("The same prompt may work if you send it again.")}</p>`
    }
    ${
      suggests_hand_off &&
      !isSubagent(session) &&
      html`<${HandOffButton} session=${session} code=${code} />`
    }
  </div>`;

function ForkButton({ session, turn }) {
  const [isForking, setForking] = useState(false);
  const fork = async () => {
    setForking(true);
    await call("fork_session", { session_id: session.id, turn_id: turn.id })
      .then((copy) => go("session", remember(copy).id))
      .catch(toast);
    setForking(false);
  };
  return html`
    <button class="quiet fork" aria-label=${t("Fork here")} disabled=${isForking} onClick=${fork}>
      <${Icon} name="fork" /><span class="on-wide">${t("Fork here")}</span>
    </button>`;
}

function changed({ file_count: files, insertions = 0, deletions = 0 } = {}) {
  return files && `${t("Files changed: {files}", { files })} (+${insertions} −${deletions})`;
}

export function TurnEnd({ turn, ended, session }) {
  const [tone, icon, verdict] = verdicts()[ended.reason] ?? ["bad", "close", t("Failed")];
  const mayFork = can(session.engine, "fork") && !isSubagent(session);
  return html`
    ${ended.failure && html`<${Failure} ...${ended.failure} session=${session} />`}
    ${
      ended.result &&
      html`<${Fold} class="resolved" summary=${html`<${Icon} name="check" />${t("Checked result")}`}>
        <${Code} text=${ended.result} language="json" />
      <//>`
    }
    <footer class="turn-end">
      <span class="verdict ${tone}"><${Icon} name=${icon} />${verdict}</span>
      <span class="figures">
        ${dotted(duration(turn.endedAt - turn.startedAt), usage(ended.usage), changed(ended.change))}
      </span>
      ${mayFork && html`<${ForkButton} session=${session} turn=${turn} />`}
    </footer>`;
}
