// One prompt to several engines. The address names their sessions, so a reload keeps them.

import { call } from "../channel.js";
import { Editor } from "../composer/editor.js";
import { ModelPicker, WorkspaceField } from "../composer/pickers.js";
import { problem, usage } from "../format.js";
import { t } from "../language.js";
import { catalogue, engineName, modelFor, safeLimits } from "../state/catalogue.js";
import { clear, deliver, draftOf, move } from "../state/drafts.js";
import { go, link, toast } from "../state/page.js";
import { create, forgetPlan, pick, plan } from "../state/plan.js";
import { sessions, useSession } from "../state/sessions.js";
import { Transcript } from "../transcript/transcript.js";
import { useLog } from "../transcript/use-log.js";
import { html, useState } from "../ui.js";
import { EngineBadge, EngineDot, Problem } from "../widgets/badges.js";
import { Stopwatch } from "../widgets/stopwatch.js";
import { Header } from "./header.js";
import { Missing } from "./session.js";

const MAX_LANES = 16;
const draftKey = (ids) => `compare ${ids}`;

/** A session that has the prompt already does not get it again when this is repeated. */
async function sendToAll(ids) {
  const draft = draftOf(draftKey(ids));
  const outcomes = await Promise.allSettled(ids.map((id) => deliver(id, draft)));
  const errors = outcomes.flatMap(({ reason }) => reason ?? []);
  const error = errors.find(({ reason }) => reason !== "SESSION_NOT_FOUND");
  if (error || errors.length === ids.length) throw error ?? errors[0];
  clear(draftKey(ids));
}

async function begin(entrants) {
  if (!entrants.length) throw new Error(t("Pick at least one engine."));
  const shared = { cwd: plan().cwd, sandbox: "read-only", approvals: "never" };
  const made = await Promise.allSettled(
    entrants.map((each) => create({ ...each, ...shared, ...safeLimits(each.engine) })),
  );
  const ids = made.flatMap(({ value }) => value?.id ?? []);
  if (!ids.length) throw made[0].reason;
  made.forEach(({ reason }, index) => {
    if (reason) toast(new Error(`${engineName(entrants[index].engine)}: ${problem(reason)}`));
  });
  move(draftKey([]), draftKey(ids));
  forgetPlan();
  go("compare", ...ids);
  await sendToAll(ids);
}

const Entrant = ({ engine: { id, problem }, isIn, model, onChange }) => html`
  <li class="entrant">
    <label>
      <input type="checkbox" checked=${isIn} disabled=${Boolean(problem)}
        onChange=${() => onChange({ isIn: !isIn })} />
      <${EngineDot} id=${id} /><b>${engineName(id)}</b>
    </label>
    ${
      problem
        ? html`<div class="faint"><${Problem} ...${problem} /></div>`
        : html`<${ModelPicker} options=${{ engine: id, model }} onChange=${onChange} />`
    }
  </li>`;

const Lineup = ({ entrants, onChange }) => html`
  <div class="welcome lineup">
    <h2>${t("One prompt, side by side")}</h2>
    <p class="faint">${t("Each engine answers in a read-only session of its own.")}</p>
    <ul>
      ${entrants.map(
        (each) =>
          html`<${Entrant} ...${each}
            onChange=${(changes) => onChange(each.engine.id, changes)} />`,
      )}
    </ul>
  </div>`;

function LiveLane({ session }) {
  const log = useLog(session);
  return html`
    <section class="lane" data-engine=${session.engine} aria-label=${engineName(session.engine)}>
      <header>
        <a href=${link("session", session.id)} title=${t("Open the session")}>
          <${EngineBadge} id=${session.engine} />
        </a>
        ${log?.turn && html`<${Stopwatch} turn=${log.turn} />`}
        <p class="clipped faint">${usage(...(log?.turn?.usages ?? [])) || "—"}</p>
      </header>
      <${Transcript} session=${session} log=${log} />
    </section>`;
}

function Lane({ id }) {
  const { session, error } = useSession(id);
  if (session) return html`<${LiveLane} session=${session} />`;
  return html`<section class="lane"><${Missing} error=${error} /></section>`;
}

export function Compare({ ids: named }) {
  const ids = named.slice(0, MAX_LANES);
  const [picks, setPicks] = useState({});
  const entrants = catalogue.engines.map((engine) => ({
    engine,
    isIn: Boolean(engine.available) && (picks[engine.id]?.isIn ?? true),
    model: modelFor(engine.id, picks[engine.id]?.model),
  }));
  const change = (id, changes) => setPicks({ ...picks, [id]: { ...picks[id], ...changes } });
  const chosen = entrants.flatMap(({ engine, isIn, model }) =>
    isIn ? { engine: engine.id, model } : [],
  );
  const running = ids.filter((id) => sessions.byId.get(id)?.running_turn_id);
  const stop = () => running.forEach((session_id) => call("cancel", { session_id }).catch(toast));
  const hasBegun = ids.length > 0;
  return html`
    <div class="screen ${hasBegun ? "" : "blank"}">
      <${Header} title=${t("Compare")} detail=${sessions.byId.get(ids[0])?.cwd} />
      ${
        hasBegun
          ? html`<div class="lanes">${ids.map((id) => html`<${Lane} key=${id} id=${id} />`)}</div>`
          : html`<${Lineup} entrants=${entrants} onChange=${change} />`
      }
      <div class="composer" key="composer">
        <${Editor} draftKey=${draftKey(ids)} placeholder=${t("Ask all of them")}
          onSend=${() => (hasBegun ? sendToAll(ids) : begin(chosen))}
          onStop=${running.length > 0 && stop} />
        ${!hasBegun && html`<${WorkspaceField} options=${plan()} onChange=${pick} />`}
      </div>
    </div>`;
}
