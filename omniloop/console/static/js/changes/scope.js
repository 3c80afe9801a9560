// Whether the Changes pane is open in a session, and which turn it shows.

import { keep, useKept } from "../state/kept.js";
import { go } from "../state/page.js";

/** @param {string} sessionId The value is a turn's id, "" for the whole session, or null. */
export const useScope = (sessionId) =>
  useKept(`changes ${sessionId}`, /** @type {string | null} */ (null));

/** @param {string} sessionId */
export function showChanges(sessionId, turnId = "") {
  keep(`changes ${sessionId}`, turnId);
  go("session", sessionId);
}
