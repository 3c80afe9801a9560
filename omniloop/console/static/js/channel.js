// The tab's one WebSocket. See omniloop/console/channel.py.

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 10_000;
const RETRY_GROWTH = 1.1;
const MAX_FRAME_BYTES = 8 << 20;
const UNREACHABLE = "UNREACHABLE";

/** `reason` is the router's, or "UNREACHABLE" if the call may or may not have got through. */
export class CallError extends Error {
  constructor({ reason, message }) {
    super(message);
    this.reason = reason;
    this.isOutage = reason === UNREACHABLE;
  }
}

const handlers = new Map();
let lastId = 0;
let opening = null;

function open() {
  opening ??= new Promise((resolve) => {
    const socket = new WebSocket(`ws://${location.host}/channel`);
    socket.onopen = () => resolve(socket);
    socket.onmessage = ({ data }) => {
      for (const reply of JSON.parse(data)) handlers.get(reply.id)?.(reply);
    };
    socket.onclose = () => {
      opening = null;
      const error = { reason: UNREACHABLE, message: "" };
      for (const handle of [...handlers.values()]) handle({ error });
    };
  });
  return opening;
}

/** Sends a request, and returns the function that stops it. */
function request(name, parameters, onValue, onError) {
  const id = ++lastId;
  const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
  const frame = JSON.stringify({ id, name, arguments: parameters }, wellFormed);
  if (new Blob([frame]).size >= MAX_FRAME_BYTES) {
    onError(new CallError({ reason: "TOO_LARGE", message: "" }));
    return () => {};
  }
  handlers.set(id, ({ value, error }) => {
    if (error) handlers.delete(id);
    if (error) onError(new CallError(error));
    else onValue(value, id);
  });
  open().then((socket) => socket.send(frame));
  return () => handlers.delete(id) && open().then((socket) => socket.send(JSON.stringify({ id })));
}

/** Calls one of the client's methods. */
export function call(name, parameters = {}) {
  return new Promise((resolve, reject) => {
    const settle = (value, id) => {
      handlers.delete(id);
      resolve(value);
    };
    request(name, parameters, settle, reject);
  });
}

/** Reads a stream until the returned function is called. An outage opens it again, ever later. */
export function follow(name, parameters, onValue, onError) {
  let stop;
  let delay = FIRST_RETRY_MS;
  const start = () => {
    const startedAt = Date.now();
    stop = request(name, parameters(), onValue, (error) => {
      const isNewOutage = Date.now() - startedAt > LONGEST_RETRY_MS;
      delay = isNewOutage ? FIRST_RETRY_MS : Math.min(delay * RETRY_GROWTH, LONGEST_RETRY_MS);
      const timer = error.isOutage && setTimeout(start, delay);
      stop = () => clearTimeout(timer);
      onError(error);
    });
  };
  start();
  return () => stop();
}

const MAX_IMAGE_BYTES = 10 << 20;

/** Stores an image with the router, and gives its id. */
export async function putImage(file) {
  if (file.size > MAX_IMAGE_BYTES) throw new CallError({ reason: "IMAGE_TOO_LARGE", message: "" });
  const response = await fetch("/images", { method: "POST", body: file }).catch(() => null);
  if (!response || response.status === 401) throw new CallError({ reason: UNREACHABLE });
  const answer = await response.json();
  if (!response.ok) throw new CallError(answer);
  return answer.id;
}

export const imageUrl = (id) => `/images/${encodeURIComponent(id)}`;
