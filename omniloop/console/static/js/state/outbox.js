// What has been sent and has not reached the router yet.
//
// Sending moves a draft here at once, so that the next words can be typed. An entry outlives a
// reload and an outage, and its id makes each repeat safe. One that is refused goes back.

import { call, isOutage, reasonOf } from "../api.js";
import { problem } from "../format.js";
import { Signal } from "../ui.js";
import { engineName } from "./catalogue.js";
import { createSession, forgetChoices } from "./choices.js";
import { commandIn, commandsOf } from "./commands.js";
import { blocksOf, draftOf, move, putBack } from "./drafts.js";
import { keep, recall, useKept } from "./kept.js";
import { go, here, link, toast } from "./page.js";
import { remember, sessionOf } from "./sessions.js";

const RETRY_MS = 1000;

/**
 * @typedef {object} Target
 * @property {string} screen The link of the screen that shows it. Its entries go in order.
 * @property {string} draftKey Where its words go back to.
 * @property {string[]} sessionIds
 * @property {Parameters<typeof createSession>[0][]} [toCreate] The sessions to make first.
 * @property {string} [turnId] The turn to steer.
 * @property {boolean} [approvesPlan]
 */
/** @typedef {Target & { id: string, content: Content, budget: Api["Budget"] }} Entry */

/** Sent whenever the person sends something. */
export const sent = new Signal();
/** @type {Set<string>} */
const inFlight = new Set();

const entries = () => recall("outbox", /** @type {Entry[]} */ ([]));

/** @param {string} screen */
export const useOutbox = (screen) =>
  useKept("outbox", entries())[0].filter((entry) => entry.screen === screen);

/** @param {string} draftKey Why its words came back, or "". */
export const useRefusal = (draftKey) => useKept(`refusal ${draftKey}`, "");

/**
 * @param {"session" | "compare"} screen
 * @param {string[]} sessionIds
 * @returns {Target}
 */
export const targetOf = (screen, sessionIds) => ({
  screen: link(screen, ...sessionIds),
  draftKey: screen === "session" ? sessionIds[0] : `compare ${sessionIds}`,
  sessionIds,
});

/**
 * @param {Target} target
 * @param {Content} content
 */
export function send(target, { text, images, comments }) {
  const { budget } = draftOf(target.draftKey);
  const entry = { ...target, id: crypto.randomUUID(), content: { text, images, comments }, budget };
  keep("outbox", [...entries(), entry]);
  keep(`refusal ${target.draftKey}`, null);
  sent.send();
  sendWaiting();
}

/**
 * Takes entries out, and gives their words.
 * @param {(entry: Entry) => boolean} isMeant
 */
export function takeOut(isMeant) {
  const taken = entries().filter(isMeant);
  keep(
    "outbox",
    entries().filter((entry) => !taken.includes(entry)),
  );
  return taken.map(({ content }) => content);
}

export function sendWaiting() {
  for (const [first] of Map.groupBy(entries(), ({ screen }) => screen).values()) {
    if (!inFlight.has(first.id)) attempt(first.id);
  }
}

/** @param {string} id */
const entryOf = (id) => entries().find((entry) => entry.id === id);

/**
 * @param {(entry: Entry) => boolean} isMeant
 * @param {Partial<Entry>} changes
 */
function change(isMeant, changes) {
  keep(
    "outbox",
    entries().map((entry) => (isMeant(entry) ? { ...entry, ...changes } : entry)),
  );
}

/** @param {string} id */
async function attempt(id) {
  inFlight.add(id);
  try {
    for (const step of [makeSessions, steer, prompt]) {
      const entry = entryOf(id); // It may have been taken back meanwhile.
      if (entry) await step(entry);
    }
    takeOut((entry) => entry.id === id);
  } catch (error) {
    if (isOutage(error)) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    else refuse(entryOf(id), /** @type {Error} */ (error));
  }
  inFlight.delete(id);
  sendWaiting();
}

/**
 * What was written after it goes back too, since it may depend on it.
 * @param {Entry | undefined} entry
 * @param {Error} error
 */
function refuse(entry, error) {
  if (!entry) return;
  putBack(entry.draftKey, ...takeOut(({ screen }) => screen === entry.screen));
  keep(`refusal ${entry.draftKey}`, problem(error));
  if (here() !== entry.screen) toast(error);
}

/**
 * Does the work for each session. It fails only in an outage, or if it fails for all.
 * @template Item, Result
 * @param {Item[]} items
 * @param {(item: Item, index: number) => Promise<Result>} work
 * @param {(item: Item) => string} nameOf
 */
async function forEach(items, work, nameOf) {
  const outcomes = await Promise.allSettled(items.map(work));
  const errors = outcomes.map((it) => (it.status === "rejected" ? it.reason : undefined));
  if (errors.some(isOutage) || errors.every(Boolean)) throw errors.find(isOutage) ?? errors[0];
  errors.forEach((error, index) => {
    if (error) toast(new Error(`${nameOf(items[index])}: ${problem(error)}`));
  });
  return outcomes.flatMap((it) => (it.status === "fulfilled" ? [it.value] : []));
}

/** @param {Entry} entry */
async function makeSessions({ id, screen, draftKey, toCreate }) {
  if (!toCreate) return;
  const made = await forEach(
    toCreate,
    (choices, index) => createSession(choices, `${id} ${index}`),
    ({ engine }) => engineName(engine),
  );
  const ids = made.map((session) => remember(session));
  const next = screen === link("compare") ? "compare" : "session";
  const target = targetOf(next, ids);
  change((entry) => entry.screen === screen, { ...target, toCreate: undefined });
  forgetChoices(screen);
  if (here() !== screen) return;
  move(draftKey, target.draftKey);
  go(next, ...ids);
}

/**
 * A command cannot join a turn, and a turn may end first. Either way the entry stays, as a prompt.
 * @param {Entry} entry
 */
async function steer({ id, sessionIds: [sessionId], turnId, content }) {
  if (!turnId) return;
  const typed = commandIn(content.text);
  const isCommand =
    typed &&
    (await commandsOf(sessionId).catch(() => [typed])).some(({ name }) => name === typed.name);
  try {
    if (!isCommand) {
      await call("Steer", { sessionId, turnId, content: blocksOf(content), requestId: `${id} s` });
      takeOut((entry) => entry.id === id);
    }
  } catch (error) {
    if (reasonOf(error) !== "TURN_NOT_RUNNING") throw error;
  }
  change((entry) => entry.id === id, { turnId: undefined });
}

/** @param {Entry} entry */
async function prompt({ id, sessionIds, content, budget, approvesPlan }) {
  const request = { content: blocksOf(content), budget, approvesPlan };
  await forEach(
    sessionIds,
    (sessionId) => call("Prompt", { ...request, sessionId, requestId: `${id} ${sessionId}` }),
    (sessionId) => engineName(sessionOf(sessionId)?.engine ?? sessionId),
  );
}
