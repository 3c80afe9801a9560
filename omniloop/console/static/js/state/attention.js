// Tells a person who is looking elsewhere that a session needs them, or has finished.

import { t } from "../language.js";
import { go, place } from "./page.js";
import { preferences } from "./preferences.js";
import { currentSessions, isBusy, isSubagent, isWaiting, sessionOf, titleOf } from "./sessions.js";

export const waitingCount = () => currentSessions().filter(isWaiting).length;

/** "default" until the person has answered the browser's question. */
export const notificationPermission = () => globalThis.Notification?.permission ?? "denied";

/** @param {Session} session */
function newsOf(session) {
  const before = sessionOf(session.id);
  if (before?.state === session.state) return "";
  if (isWaiting(session)) return t("Needs you");
  if (!before || !isBusy(before) || isBusy(session) || isSubagent(session)) return "";
  return session.state === "SESSION_STATE_FAILED" ? t("Failed") : t("Its turn has ended");
}

/** @param {Session[]} sessions As they are now. The page must still have them as they were. */
export function noteChanges(sessions) {
  if (notificationPermission() !== "granted" || !preferences.notifies) return;
  for (const session of sessions) {
    const isSeen = document.hasFocus() && (place().ids.includes(session.id) || !isWaiting(session));
    const body = !isSeen && newsOf(session);
    if (!body) continue;
    // With a tag, several tabs show it once.
    new Notification(titleOf(session), { body, tag: session.id }).onclick = () => {
      focus();
      go("session", session.id);
    };
  }
}
