// The sessions, kept up to date. Their stream also tells whether the router is there.

import { call, follow } from "../channel.js";
import { t } from "../language.js";
import { useEffect, useState } from "../ui.js";
import { networkWords, refreshCatalogue } from "./catalogue.js";
import { changed, page, toast, update } from "./page.js";

const PAGE = 200;

export const sessions = { byId: new Map(), hasOlder: false };

let count = PAGE;
let stop;

export function keepSessions() {
  stop?.();
  stop = follow("sessions", () => ({ count }), apply, noteTrouble);
}

export function showOlder() {
  count += PAGE;
  keepSessions();
}

function apply(changes) {
  if (changes.began) {
    sessions.byId.clear();
    sessions.hasOlder = changes.has_older;
    page.trouble = "";
    refreshCatalogue();
  }
  for (const session of changes.sessions ?? []) sessions.byId.set(session.id, session);
  for (const id of changes.deleted_ids ?? []) sessions.byId.delete(id);
  changed.send();
}

async function noteTrouble(error) {
  if (!error.isOutage) return toast(error);
  if (!page.trouble) update({ trouble: "outage" });
  // A WebSocket does not say why it was refused.
  const probe = await fetch("/", { method: "HEAD" }).catch(() => null);
  if (probe && page.trouble) update({ trouble: probe.status === 401 ? "locked" : "outage" });
}

/** Adds a session that a call returned, unless the stream has told of it, which is newer. */
export function remember(session) {
  if (!sessions.byId.has(session.id)) sessions.byId.set(session.id, session);
  changed.send();
  return session;
}

/** The session, which is fetched if the list lacks it, and why it cannot be had. */
export function useSession(id) {
  const session = sessions.byId.get(id);
  const [failure, setFailure] = useState(null);
  useEffect(() => {
    if (!id || session || page.trouble) return;
    call("get_session", { session_id: id }).then(remember, (error) => setFailure({ id, error }));
  }, [id, !session, page.trouble]);
  return { session, error: !session && failure?.id === id ? failure?.error : null };
}

/** `[session, depth]`, newest first, with each followed by those that came from it. */
export function tree() {
  const oldestFirst = [...sessions.byId.values()].sort(
    (one, other) => Date.parse(one.create_time) - Date.parse(other.create_time),
  );
  const children = Map.groupBy(oldestFirst, ({ parent_id }) => sessions.byId.get(parent_id));
  const branch = (session, depth) => [
    [session, depth],
    ...(children.get(session) ?? []).flatMap((child) => branch(child, depth + 1)),
  ];
  return (children.get(undefined) ?? []).reverse().flatMap((root) => branch(root, 0));
}

export const titleOf = (session) => session.title ?? t("Untitled session");
export const isSubagent = (session) => session.relation === "RELATION_SUBAGENT";

/** What the pickers show of a session, under the names that `update_session` takes. */
export function optionsOf({ engine, model, reasoning_effort = "", permissions }) {
  const word = (value, prefix) => value.replace(prefix, "").toLowerCase().replaceAll("_", "-");
  return {
    engine,
    model,
    reasoning_effort,
    sandbox: word(permissions.sandbox, "SANDBOX_MODE_"),
    approvals: word(permissions.approvals, "APPROVAL_POLICY_"),
    trust_workspace: Boolean(permissions.trust_workspace),
    trust_user_settings: Boolean(permissions.trust_user_settings),
    network: permissions.network && networkWords(permissions.network),
    hide_credentials: permissions.hide_credentials,
  };
}
