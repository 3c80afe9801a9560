// Every session that this tab has heard of, kept up to date.

import { call, reasonOf } from "../api.js";
import { t } from "../language.js";
import { useLoaded } from "../ui.js";
import { changed, page } from "./page.js";

/** @type {Map<string, Session>} */
const known = new Map();
/** The ids of those that were read since the connection was last made. The stream keeps them so. */
const current = new Set();

/** @param {Api["WatchSessionsResponse"]} changes */
export function applyChanges({ began, sessions, deletedIds }) {
  if (began) current.clear();
  for (const session of sessions) known.set(session.id, session);
  for (const id of deletedIds) known.delete(id);
  for (const id of [...deletedIds, ...sessions.map(({ id }) => id)]) current.add(id);
  changed.send();
}

/**
 * Adds sessions that a call returned. What the stream has told is never older.
 * @param {(Session | undefined)[]} sessions
 */
export function remember(...sessions) {
  for (const session of sessions) {
    if (!session || current.has(session.id)) continue;
    known.set(session.id, session);
    current.add(session.id);
  }
  changed.send();
  return sessions[0]?.id ?? "";
}

/** @param {string} id */
export const sessionOf = (id) => known.get(id);

export const currentSessions = () => [...known.values()].filter(({ id }) => current.has(id));

/** @param {string} sessionId */
async function fetchSession(sessionId) {
  try {
    remember((await call("GetSession", { sessionId })).session);
  } catch (error) {
    if (reasonOf(error) === "SESSION_NOT_FOUND") known.delete(sessionId);
    throw error;
  }
}

/** The session, which is fetched if need be, and why it cannot be had. */
export function useSession(id = "") {
  changed.use();
  const isNeeded = Boolean(id) && !page.trouble && !(known.has(id) && current.has(id));
  const { error, isLoading } = useLoaded(isNeeded && (() => fetchSession(id)), [id]);
  return { session: known.get(id), error: isLoading ? undefined : error };
}

/** @param {Session} session */
export const titleOf = (session) => session.title || t("Untitled session");
/** @param {Session} session */
export const isSubagent = (session) => session.relation === "RELATION_SUBAGENT";
/** @param {Session} session */
export const isWaiting = (session) => session.state === "SESSION_STATE_WAITING";
/** @param {Session} session */
export const isBusy = (session) => isWaiting(session) || session.state === "SESSION_STATE_RUNNING";
/** @param {Session} session The user's own folder, also if the session has a worktree of it. */
export const folderOf = (session) => session.worktree?.source ?? session.cwd;
/** @param {Session} session */
export const queueOf = (session) =>
  session.queuedTurnIds.filter((id) => !session.withdrawnTurnIds.includes(id));
