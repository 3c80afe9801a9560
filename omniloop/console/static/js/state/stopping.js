// Stops turns, and gives back the words that no model has read.

import { call } from "../api.js";
import { contentOf, putBack } from "./drafts.js";
import { takeOut } from "./outbox.js";
import { queueOf } from "./sessions.js";

/**
 * It is empty once the turn has begun.
 * @param {string} sessionId
 * @param {string} turnId
 */
export const queuedContent = async (sessionId, turnId) =>
  contentOf((await call("GetTurn", { sessionId, turnId })).turn?.content ?? []);

/**
 * Returns false if the turn has begun meanwhile. It then goes on.
 * @param {string} sessionId
 * @param {string} turnId
 */
export const withdraw = async (sessionId, turnId) =>
  (await call("Cancel", { sessionId, turnId, onlyQueued: true })).turnIds.length > 0;

/**
 * @param {import("./outbox.js").Target} target
 * @param {Session[]} sessions
 * @param {Content[]} steers Those that the running turn has not passed to its model yet.
 */
export async function stop({ screen, draftKey }, sessions, steers = []) {
  putBack(draftKey, ...takeOut((entry) => entry.screen === screen));
  const stopOne = async (/** @type {Session} */ session) => {
    const queued = await Promise.all(queueOf(session).map((id) => queuedContent(session.id, id)));
    await call("Cancel", { sessionId: session.id });
    return queued;
  };
  putBack(draftKey, ...steers, ...(await Promise.all(sessions.map(stopOne))).flat());
}
