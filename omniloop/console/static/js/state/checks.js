// Runs a comparison's check in each lane. A label keeps the outcome, for every tab and reload.

import { call } from "../api.js";
import { keep } from "./kept.js";

export const LABELS = {
  comparison: "console/comparison",
  command: "console/check",
  outcome: "console/check-outcome",
};

// Each check holds one of the browser's six connections for as long as it runs.
const lines = [Promise.resolve(), Promise.resolve()];
/** @type {Map<string, Promise<void>>} */
const running = new Map();

/**
 * The outcome of the check that ran after this turn, if one has.
 * @param {Session} session
 * @param {string} turnId
 */
export function outcomeOf(session, turnId) {
  const [after, verdict, seconds] = (session.labels[LABELS.outcome] ?? "").split(" ");
  return after === turnId ? { verdict, seconds: Number(seconds) } : undefined;
}

/** @param {string} sessionId */
export const outputKey = (sessionId) => `check ${sessionId}`;

/**
 * @param {Session} session
 * @param {string} turnId
 */
export function runCheck({ id: sessionId, labels }, turnId) {
  const run = async () => {
    const { result } = await call("RunCheck", { sessionId, command: labels[LABELS.command] });
    const verdict = result?.passed ? "passed" : result?.timedOut ? "timed-out" : "failed";
    keep(outputKey(sessionId), result?.output);
    const outcome = `${turnId} ${verdict} ${result?.seconds.toFixed(2)}`;
    await call("UpdateSession", { sessionId, labels: { [LABELS.outcome]: outcome } });
  };
  const key = `${sessionId} ${turnId}`;
  if (!running.has(key)) {
    const work = Promise.resolve(lines.shift())
      .then(run)
      .finally(() => running.delete(key));
    lines.push(work.catch(() => {}));
    running.set(key, work);
  }
  return Promise.resolve(running.get(key));
}
