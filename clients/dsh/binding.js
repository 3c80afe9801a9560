// Keeps a session's engine, and its place in the router's log, as records in dsh's own log.
// So they are stored with the events that they count, and a fork begins with them.

import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { appendPluginRecord } from "@deepseek-ai/dsh-session";
import { OWN_LOOP, readJson } from "./settings.js";

const RECORD = "plugin:omniloop/binding";
const OLD_RECORD = ".loop-engine.json";

export class Binding {
  #plugin;
  #session;
  #record;

  constructor(plugin, session) {
    [this.#plugin, this.#session] = [plugin, session];
    this.#record = this.#inLog() ?? this.#ofOldPlugin();
  }

  /**
   * - `engine`, and `remoteId`: the router's session, which the dsh session `ownerId` has made.
   * - `seq`: the last of its events that is in this log, and `endedTurnId`: its last whole turn.
   * - `promptedTurnId`: a turn whose prompt is in this log already, or true before it has an id.
   * - `canAsk`: its engine takes approvals.
   * - `hasUsedRoute`, and `routeNotice`: what the user was last told of a fallback.
   */
  get record() {
    return this.#record ?? {};
  }

  get engine() {
    if (this.#record) return this.#record.engine;
    if (this.#session.requestHeader()) return OWN_LOOP;
    const parent = this.#plugin.drivers.get(this.#session.header.parentSession);
    return parent?.binding.engine ?? this.#plugin.settings.get().engine;
  }

  get hasReplies() {
    return this.#session.snapshotEvents().some(({ type }) => type === "assistant/message");
  }

  /** Until an engine has a history, another can be picked. */
  get isFixed() {
    return Boolean(this.record.remoteId) || this.hasReplies;
  }

  update(changes) {
    this.#record = { ...this.#record, ...changes };
    appendPluginRecord(this.#session, RECORD, this.#record);
  }

  #inLog() {
    // Only dsh's own loop lists tools. It has taken over if it ran while the plugin was removed.
    const events = this.#session.snapshotEvents();
    const at = events.findLastIndex(({ type }) => type === RECORD);
    if (at < 0) return undefined;
    const isOwn = ({ type, data }) => type === "request/header" && data.header.tools;
    return events.slice(at).some(isOwn) ? { engine: OWN_LOOP } : events[at].data;
  }

  /** dsh-omniloop kept its record beside the log, under the name that the log had then. */
  #ofOldPlugin() {
    const { header } = this.#session;
    const persistence = this.#plugin.ctx.get("sessionPersistence");
    for (const id of [header.id, header.parentSession ?? []].flat()) {
      const log = persistence?.locate?.({ ...header, id })?.path;
      const beside = log ? namesIn(dirname(log)).filter((name) => name.endsWith(OLD_RECORD)) : [];
      const paths = [
        ...beside.map((name) => join(dirname(log), name)),
        join(this.#plugin.home, "loop-engine", `${encodeURIComponent(id)}.json`),
      ];
      const found = paths.map(readJson).find((record) => typeof record?.engine === "string");
      if (found) return { engine: found.engine };
    }
    return undefined;
  }
}

function namesIn(folder) {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (error.code === "ENOENT") return [];
    throw error;
  }
}
