// One session, or the start of a new one.

import { call } from "../channel.js";
import { Composer } from "../composer/composer.js";
import { dotted, problem, usage } from "../format.js";
import { t } from "../language.js";
import { catalogue } from "../state/catalogue.js";
import { go, link, toast } from "../state/page.js";
import { isSubagent, titleOf, useSession } from "../state/sessions.js";
import { Transcript } from "../transcript/transcript.js";
import { useLog } from "../transcript/use-log.js";
import { html, useState } from "../ui.js";
import { EngineBadge } from "../widgets/badges.js";
import { Dialog } from "../widgets/dialog.js";
import { IconButton } from "../widgets/icon.js";
import { HandOffDialog } from "./hand-off.js";
import { Header } from "./header.js";

function SessionHeader({ session }) {
  const [dialog, open] = useState("");
  const session_id = session.id;
  const rename = (form) => call("update_session", { session_id, title: form.get("title").trim() });
  const remove = () => call("delete_session", { session_id }).then(() => go());
  return html`
    <${Header} title=${titleOf(session)} detail=${dotted(session.cwd, usage(session.usage))}>
      <${EngineBadge} id=${session.engine} />
      <${IconButton} icon="pencil" label=${t("Rename")} onClick=${() => open("rename")} />
      ${
        !isSubagent(session) &&
        html`
          <${IconButton} icon="handoff" label=${t("Hand off")} onClick=${() => open("hand-off")} />
          <${IconButton} icon="trash" label=${t("Delete")} onClick=${() => open("delete")} />`
      }
    <//>
    ${
      dialog === "hand-off" &&
      html`<${HandOffDialog} session=${session} onClose=${() => open("")} />`
    }
    ${
      dialog === "rename" &&
      html`<${Dialog} title=${t("Rename this session")} action=${t("Rename")} onConfirm=${rename}
      onClose=${() => open("")}>
      <input name="title" defaultValue=${session.title} autocomplete="off"
        aria-label=${t("Title")} />
    <//>`
    }
    ${
      dialog === "delete" &&
      html`<${Dialog} title=${t("Delete this session?")} action=${t("Delete")} tone="danger"
      onConfirm=${remove} onClose=${() => open("")}>
      <p>${t("Its transcript and its subagents go for good. Its forks and your files stay.")}</p>
    <//>`
    }`;
}

function Conversation({ session }) {
  const log = useLog(session);
  const cancel = (turn_id) => call("cancel", { session_id: session.id, turn_id }).catch(toast);
  return html`
    <${Transcript} session=${session} log=${log}>
      ${log?.seq === 0 && !session.running_turn_id && html`<${Welcome} />`}
      ${session.queued_turn_ids?.map(
        (id) => html`
          <p class="queued" key=${id}>
            ${t("A prompt is queued")}
            <${IconButton} icon="close" label=${t("Cancel")} onClick=${() => cancel(id)} />
          </p>`,
      )}
    <//>`;
}

const Welcome = () => html`
  <div class="welcome">
    <img src="/static/icon.svg" alt="" />
    <h2>${t("What shall we work on?")}</h2>
    <p class="faint">
      ${
        catalogue.is_demo
          ? t("Type anything. The scripted model will find a bug, and ask before it fixes it.")
          : t("Pick an engine as you would a model. Each is the real agent, with its own tools.")
      }
    </p>
  </div>`;

const ViewOnly = ({ session }) => html`
  <p class="view-only">
    ${t("A subagent takes no prompts.")}${" "}
    <a href=${link("session", session.parent_id)}>${t("Go to its parent")}</a>
  </p>`;

export function Missing({ error }) {
  if (!error || error.isOutage) return null;
  const isGone = error.reason === "SESSION_NOT_FOUND";
  return html`
    <div class="welcome missing">
      <h2>${isGone ? t("This session does not exist any more.") : problem(error)}</h2>
      <a href=${link()}>${t("Start a new one")}</a>
    </div>`;
}

export function Session({ id }) {
  const { session, error } = useSession(id);
  if (id && !session)
    return html`<${Header} title=${t("Sessions")} /><${Missing} error=${error} />`;
  // The composer keeps its place, and so its focus, when a new session becomes a real one.
  return html`
    <div class="screen ${session ? "" : "blank"}">
      ${
        session
          ? html`<${SessionHeader} key="header ${id}" session=${session} />`
          : html`<${Header} title=${t("New session")} />`
      }
      ${session ? html`<${Conversation} key=${id} session=${session} />` : html`<${Welcome} />`}
      ${
        session && isSubagent(session)
          ? html`<${ViewOnly} session=${session} />`
          : html`<${Composer} key="composer" session=${session} />`
      }
    </div>`;
}
