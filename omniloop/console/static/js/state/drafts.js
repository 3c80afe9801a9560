// What has been typed and not sent, by session. It outlives a reload, and a failed send.

import { call } from "../channel.js";
import { Signal } from "../ui.js";

export const draftsChanged = new Signal();

const drafts = new Map();
const blank = () => ({ text: "", images: [], budget: {}, requestId: crypto.randomUUID() });

export function draftOf(key) {
  if (!drafts.has(key)) drafts.set(key, JSON.parse(sessionStorage.getItem(key)) ?? blank());
  return drafts.get(key);
}

function store(key, draft) {
  drafts.set(key, draft);
  draftsChanged.send();
  try {
    sessionStorage.setItem(key, JSON.stringify(draft));
  } catch {
    sessionStorage.removeItem(key); // Past the browser's quota, it lasts as long as the page.
  }
}

/** Other content is another request. */
export function edit(key, changes) {
  const { text, images, budget } = draftOf(key);
  store(key, { ...blank(), text, images, budget, ...changes });
}

/** The budget stays, for the session's next prompt. */
export const clear = (key) => edit(key, { text: "", images: [] });

export function move(from, to) {
  const { text, images, budget } = draftOf(from);
  edit(to, text || images.length ? { text, images, budget } : { budget });
  store(from, blank());
}

/** Sends a session's draft, to steer `turnId` or else as a prompt. Repeating it is safe. */
export async function send(sessionId, turnId = "") {
  // A repeat must be the same call, though its own turn may be running by now.
  store(sessionId, { turnId, ...draftOf(sessionId) });
  const draft = draftOf(sessionId);
  try {
    await deliver(sessionId, draft);
  } catch (error) {
    if (!error.isOutage) edit(sessionId, {});
    throw error;
  }
  if (draftOf(sessionId) === draft) clear(sessionId);
}

export async function deliver(session_id, { text, images, budget, requestId, turnId }) {
  const content = { session_id, text: text.trim() && text, images };
  const request_id = `${requestId} ${session_id}`;
  if (turnId) {
    try {
      return await call("steer", { ...content, request_id: `${request_id} s`, turn_id: turnId });
    } catch (error) {
      if (error.reason !== "TURN_NOT_RUNNING") throw error;
    }
  }
  return call("prompt", { ...content, ...budget, request_id });
}
