// Calls the router's HTTP API, through a child process that also starts omniloop.
// It does not use fetch, which dsh may send through a proxy.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { readJson } from "./settings.js";

const UNREACHABLE = "UNREACHABLE";
const OUTAGE_MS = 60_000;
const RETRY_MS = 250;

export class CallError extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

export class Router {
  #home;
  #env;
  #bridge;
  #closing = new AbortController();

  constructor(dshHome, env) {
    [this.#home, this.#env] = [dshHome, env];
  }

  /** Starts omniloop, and that engine, unless they run. */
  async start(engine = "", signal = undefined) {
    await this.call("POST", "/local/start", { engine }, signal);
  }

  /** Makes a call that is safe to repeat, and repeats it while the router is away. */
  async call(method, path, body, signal) {
    return JSON.parse(await this.bytes(method, path, body, signal));
  }

  bytes(method, path, body, signal) {
    return this.#retry(async () => buffer(await this.#send(method, path, body, signal)), signal);
  }

  /** Yields a stream's messages. After a break it goes on from the last that it has seen. */
  async *stream(method, path, body, signal) {
    const headers = {};
    for (;;) {
      const send = () => this.#send(method, path, body, signal, headers);
      const response = await this.#retry(send, signal);
      try {
        for await (const { id, event, data } of messagesIn(response)) {
          const value = JSON.parse(data);
          if (event === "error") throw new CallError(value.reason, value.message);
          if (id) headers["Last-Event-ID"] = id;
          yield value;
        }
        if (response.complete) return;
      } catch (error) {
        signal?.throwIfAborted();
        if (!isOutage(error)) throw error;
      } finally {
        response.destroy();
      }
      await pause(RETRY_MS, null, { signal });
    }
  }

  /** Lets go of omniloop, which goes on with its turns. */
  async close() {
    this.#closing.abort();
    (await this.#bridge?.catch(() => {}))?.child.stdin.end();
  }

  async #retry(attempt, signal) {
    const deadline = performance.now() + OUTAGE_MS;
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        signal?.throwIfAborted();
        if (!isOutage(error)) throw error;
        if (performance.now() > deadline) throw new CallError(UNREACHABLE, error.message);
      }
      await pause(RETRY_MS, null, { signal });
    }
  }

  async #send(method, path, body, signal, more = {}) {
    this.#closing.signal.throwIfAborted();
    this.#bridge ??= this.#launch();
    const { port, secret } = await unlessAborted(this.#bridge, signal);
    const headers = {
      Authorization: `Bearer ${secret}`,
      "Content-Type": "application/json",
      ...more,
    };
    const signals = AbortSignal.any([this.#closing.signal, signal ?? []].flat());
    const target = { host: "127.0.0.1", port, agent: false };
    const sent = request({ ...target, method, path, headers, signal: signals });
    sent.on("error", () => {}); // Once there is a response, its reader is told.
    const text = JSON.stringify(body, (_, it) => it?.toWellFormed?.() ?? it);
    const [response] = await once(sent.end(text), "response");
    if (response.statusCode < 300) return response;
    const answer = String(await buffer(response));
    const isOurs = response.headers["content-type"]?.includes("json");
    const { reason, message } = isOurs ? JSON.parse(answer) : { reason: "", message: answer };
    throw new CallError(reason, message);
  }

  async #launch() {
    const { command, env } = readJson(fileURLToPath(new URL("launch.json", import.meta.url)));
    const [program, ...words] = command;
    const options = { cwd: this.#home, env: { ...env, ...this.#env }, detached: true };
    const child = spawn(program, [...words, this.#home], options);
    let complaint = "";
    child.stderr.on("data", (text) => {
      complaint = `${complaint}${text}`.slice(-2000);
    });
    child.stdin.on("error", () => {});
    const ended = once(child, "close")
      .then(() => complaint.trim().split("\n").at(-1), String)
      .finally(() => {
        this.#bridge = undefined;
      });
    const greeting = await Promise.race([
      once(createInterface({ input: child.stdout }), "line").then(([line]) => JSON.parse(line)),
      ended.then((why) => ({ problem: `${why}. Run \`omniloop install dsh-plugin\` again.` })),
    ]);
    if (!greeting.problem) return { ...greeting, child };
    await ended;
    throw new CallError("NOT_STARTED", `omniloop did not start. ${greeting.problem}`);
  }
}

const isOutage = ({ reason, code }) =>
  reason === UNREACHABLE || ["ECONNRESET", "ECONNREFUSED", "EPIPE"].includes(code);

function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    signal?.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
    signal?.throwIfAborted();
  });
}

/** Reads the gateway's events, each of which has its data on one line. */
async function* messagesIn(response) {
  let [message, rest] = [{}, ""];
  for await (const text of response.setEncoding("utf8")) {
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      const colon = line.indexOf(": ");
      if (colon > 0) message[line.slice(0, colon)] = line.slice(colon + 2);
      if (line) continue;
      if (message.data) yield message;
      message = {};
    }
  }
}
