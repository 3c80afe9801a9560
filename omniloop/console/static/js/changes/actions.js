// Applying a worktree's change, and taking files back.

import { call } from "../api.js";
import { changeSummary } from "../format.js";
import { t } from "../language.js";
import { go } from "../state/page.js";
import { folderOf, remember } from "../state/sessions.js";
import { html, useState } from "../ui.js";
import { Dialog, Field, Option } from "../widgets/dialog.js";

/** @param {string[]} paths */
const leftOut = (paths) =>
  paths.length ? ` ${t("These were left out: {paths}", { paths: paths.join(", ") })}` : "";

/**
 * Gives the words for what it did. A conflict is an error, and changes nothing.
 * @param {Session} session
 */
export async function apply(session, branch = "") {
  const { applied } = await call("ApplySession", { sessionId: session.id, branch });
  const { conflicts = [], written = 0, leftOut: rest = [] } = applied ?? {};
  if (conflicts.length) {
    throw new Error(
      t("Nothing was changed, since these files conflict: {paths}", {
        paths: conflicts.join(", "),
      }),
    );
  }
  const folder = folderOf(session);
  if (branch) return t("Committed to the branch {branch}.", { branch }) + leftOut(rest);
  const words = written
    ? t("Applied to {folder}.", { folder })
    : t("{folder} has this change already.", { folder });
  return words + leftOut(rest);
}

/**
 * @param {RequestOf<"RewindSession">} request
 */
export async function rewindInPlace(request) {
  const { change, leftOut: rest } = await call("RewindSession", { ...request, inPlace: true });
  return `${t("The files were taken back.")} ${change ? changeSummary(change) : ""}${leftOut(rest)}`;
}

/** @typedef {{ session: Session, onDone: (words: string) => void, onClose: () => void }} Props */

/** @param {Props} props */
export function ApplyDialog({ session, onDone, onClose }) {
  const [isToBranch, setToBranch] = useState(false);
  const confirm = async (/** @type {Record<string, string>} */ { branch }) =>
    onDone(await apply(session, branch));
  return html`
    <${Dialog}
      title=${t("Apply this session's whole change")}
      action=${t("Apply")}
      onConfirm=${confirm}
      onClose=${onClose}
    >
      <${Option}
        name="to"
        label=${t("Merge it into your folder")}
        note=${folderOf(session)}
        checked=${!isToBranch}
        onChange=${() => setToBranch(false)}
      />
      ${
        session.worktree?.branch &&
        html`
          <${Option}
            name="to"
            label=${t("Commit it to a branch")}
            note=${t("Your folder stays as it is")}
            checked=${isToBranch}
            onChange=${() => setToBranch(true)}
          />
        `
      }
      ${
        isToBranch &&
        html`<${Field} name="branch" label=${t("Branch")} required pattern=".*\\S.*" />`
      }
    <//>
  `;
}

/**
 * @param {Props & { title: string, afterTurnId: string }} props With no turn, it goes to the
 *   start.
 */
export function RewindDialog({ session, title, afterTurnId, onDone, onClose }) {
  const [requestId] = useState(() => crypto.randomUUID());
  const request = {
    sessionId: session.id,
    ...(afterTurnId ? { turnId: afterTurnId } : { toStart: true }),
  };
  const confirm = async (/** @type {Record<string, string>} */ { where }) => {
    if (where === "here") return onDone(await rewindInPlace({ ...request, requestId }));
    go("session", remember((await call("RewindSession", { ...request, requestId })).session));
  };
  const inPlace = session.worktree
    ? t("The conversation stays, and you can undo this")
    : t("Your own edits since then go too. The conversation stays, and you can undo this");
  return html`
    <${Dialog} title=${title} action=${t("Rewind")} onConfirm=${confirm} onClose=${onClose}>
      <${Option}
        name="where"
        value="here"
        defaultChecked
        label=${t("Take the files back here")}
        note=${inPlace}
      />
      <${Option}
        name="where"
        value="fork"
        label=${t("Fork into a new worktree")}
        note=${t("The fork has the files and the conversation of that time")}
      />
    <//>
  `;
}
