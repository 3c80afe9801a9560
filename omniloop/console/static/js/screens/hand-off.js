// Going on with a session on another engine.

import { call } from "../api.js";
import { EnginePicker, ModelPicker } from "../composer/pickers.js";
import { t } from "../language.js";
import {
  can,
  catalogue,
  modelProblem,
  OWN_LOGIN,
  routeOf,
  workingModels,
} from "../state/catalogue.js";
import { move } from "../state/drafts.js";
import { go } from "../state/page.js";
import { isBusy, remember } from "../state/sessions.js";
import { html, useState } from "../ui.js";
import { Dialog } from "../widgets/dialog.js";

const ROUTE_FAILURES = ["RATE_LIMIT", "QUOTA", "AUTH"];

/** @typedef {{ engine: string, model: string }} Pick */
/** @typedef {{ session: Session, lastTurn?: import("../transcript/log.js").Turn }} Source */

/**
 * Whether a pick would use the account that has just refused the session.
 * @param {Pick} pick
 * @param {Source} source
 */
function isLimited({ engine, model }, { session, lastTurn }) {
  const route = lastTurn?.route?.route ?? routeOf(session.model);
  const isSame = routeOf(model) === route && (route !== OWN_LOGIN || engine === session.engine);
  return isSame && ROUTE_FAILURES.includes(lastTurn?.ended?.failure?.code ?? "");
}

/**
 * The first pick that would work, among these engines. It keeps the model if it can.
 * @param {string[]} engines
 * @param {Source} source
 * @returns {Pick}
 */
function suggested(engines, source) {
  const picks = engines.flatMap((engine) => {
    const working = workingModels(engine);
    const preferred = [source.session.model, catalogue.settings.defaultModel];
    const routed = working.filter((id) => id !== OWN_LOGIN);
    const models = [...preferred.filter((id) => routed.includes(id)), ...routed, ...working];
    return models.map((model) => ({ engine, model }));
  });
  const otherwise = { engine: engines[0], model: source.session.model };
  return picks.find((pick) => !isLimited(pick, source)) ?? picks[0] ?? otherwise;
}

/**
 * @param {Source} source Another engine comes first, unless the own one has only lost its state.
 */
function enginesFor({ session, lastTurn }) {
  const others = catalogue.engines
    .filter(({ id, available }) => available && id !== session.engine && can(id, "hand-off"))
    .map(({ id }) => id);
  const staysHere = lastTurn?.ended?.failure?.code === "NATIVE_STATE_LOST";
  return staysHere || !catalogue.settings.showEnginePicker
    ? [session.engine]
    : [...others, session.engine];
}

/** @param {Source & { onClose: () => void }} props */
export function HandOffDialog({ onClose, ...source }) {
  const { session } = source;
  const [pick, setPick] = useState(() => suggested(enginesFor(source), source));
  const [nonce] = useState(() => crypto.randomUUID());
  const handOff = async () => {
    const requestId = `${nonce} ${pick.engine} ${pick.model}`;
    const id = remember(
      (await call("HandOffSession", { sessionId: session.id, ...pick, requestId })).session,
    );
    move(session.id, id);
    go("session", id);
  };
  const warnings = [
    isBusy(session) &&
      t("A turn is still running. It goes on here, and the new session gets none of it."),
    isLimited(pick, source) && t("This uses the account that has just refused the session."),
    modelProblem(pick),
  ];
  return html`
    <${Dialog}
      title=${t("Hand off this session")}
      action=${t("Hand off")}
      onConfirm=${handOff}
      onClose=${onClose}
    >
      <p>${t("A new session goes on from this conversation. This one stays as it is.")}</p>
      <div class="pickers">
        ${
          catalogue.settings.showEnginePicker &&
          html`
            <${EnginePicker}
              options=${pick}
              onChange=${({ engine }) => setPick(suggested([engine], source))}
            />
          `
        }
        <${ModelPicker} options=${pick} onChange=${({ model }) => setPick({ ...pick, model })} />
      </div>
      ${warnings.map((words) => words && html`<p class="callout warning">${words}</p>`)}
    <//>
  `;
}
