// The editor of a session. With no session yet, it makes one when it first needs to.

import { call } from "../channel.js";
import { t } from "../language.js";
import { can, catalogue, engineName, engineOf, safeLimits } from "../state/catalogue.js";
import { move, send } from "../state/drafts.js";
import { go, toast } from "../state/page.js";
import { create, forgetPlan, pick, plan } from "../state/plan.js";
import { optionsOf } from "../state/sessions.js";
import { html } from "../ui.js";
import { Problem } from "../widgets/badges.js";
import { Editor } from "./editor.js";
import { ExtrasPicker } from "./extras.js";
import { EnginePicker, ModelPicker, PermissionsPicker, WorkspaceField } from "./pickers.js";

const NEW = "new";
let starting = null;

/** The "/" menu and Enter may both ask for the new session. */
function start() {
  starting ??= create(plan())
    .then(({ id }) => {
      move(NEW, id);
      forgetPlan();
      go("session", id);
      return id;
    })
    .finally(() => (starting = null));
  return starting;
}

export function Composer({ session }) {
  const options = session ? optionsOf(session) : plan();
  const { engine } = options;
  const turnId = can(engine, "steer") ? session?.running_turn_id : undefined;
  const sessionId = async () => session?.id ?? start();

  const change = (changes) => {
    if (!session) return pick(changes);
    const limits = changes.sandbox ? Object.entries(safeLimits(engine, changes.sandbox)) : [];
    const unset = Object.fromEntries(limits.filter(([name]) => options[name] === undefined));
    const later = { message: t("This holds from the next turn on."), tone: "warning" };
    call("update_session", { session_id: session.id, ...unset, ...changes }).then(
      ({ unchanged_turn_id }) => unchanged_turn_id && toast(later),
      toast,
    );
  };
  const changeEngine = (changes) => {
    // A default that suited only the last engine, such as never asking, must not become a choice.
    pick(session ? { ...options, cwd: session.cwd, ...changes } : changes);
    if (session) move(session.id, NEW);
    go();
  };
  const loadCommands = async () => call("list_commands", { session_id: await sessionId() });
  const stop = () => call("cancel", { session_id: session.id }).catch(toast);
  const { problem } = engineOf(engine);
  const name = engineName(engine);
  const invitation = t("Ask {name}, or type / for commands", { name });

  return html`
    <div class="composer">
      ${
        problem &&
        html`<div class="callout warning">
        <h3>${t("{name} is unavailable", { name })}</h3><${Problem} ...${problem} />
      </div>`
      }
      <${Editor} draftKey=${session?.id ?? NEW} isSteering=${Boolean(turnId)}
        placeholder=${turnId ? t("Steer the running turn") : invitation}
        loadCommands=${can(engine, "commands") && loadCommands}
        onSend=${async (isQueued) => send(await sessionId(), isQueued ? "" : turnId)}
        onStop=${(session?.running_turn_id || session?.queued_turn_ids) && stop}>
        ${
          catalogue.settings.show_engine_picker &&
          html`<${EnginePicker} options=${options} onChange=${changeEngine}
          title=${session && t("Another engine starts a new session")} />`
        }
        <${ModelPicker} options=${options} onChange=${change} />
        <${PermissionsPicker} options=${options} onChange=${change} />
        <${ExtrasPicker} options=${options} draftKey=${session?.id ?? NEW} onChange=${pick} />
      <//>
      ${!session && html`<${WorkspaceField} options=${options} onChange=${pick} />`}
    </div>`;
}
