// Sends each turn of one agent to its session's engine. dsh's own loop runs as it always does.

import { Binding } from "./binding.js";
import { Commands } from "./commands.js";
import { PERMISSION_EVENTS, permissionsOf } from "./permissions.js";
import { RemoteSession } from "./remote-session.js";
import { RemoteTurn } from "./remote-turn.js";
import { OWN_LOOP } from "./settings.js";
import { Subagents } from "./subagents.js";
import { writeNotice } from "./turn-log.js";

export class Driver {
  #commands = new Commands(this);
  #closing = new AbortController();
  #watched;
  #stopWatching;
  #checks = Promise.resolve();
  /** The place in the router's log at which catching up has failed. */
  #stuckAt;

  constructor(plugin, agent) {
    [this.plugin, this.agent] = [plugin, agent];
    this.binding = new Binding(plugin, agent.session);
    this.remote = new RemoteSession(plugin, agent, this.binding);
    this.subagents = new Subagents(plugin, agent);
    const ownTurn = agent.turn.bind(agent);
    agent.turn = () => (this.#isRemote ? this.#turn() : ownTurn());
    plugin.drivers.set(agent.id, this);
    agent.ctx.effect(() => () => this.#close());
    agent.ctx.on("session/event", (session, { type }) => {
      if (session !== agent.session || !PERMISSION_EVENTS.includes(type)) return;
      queueMicrotask(() => this.#sharePermissions());
    });
  }

  /** Says that dsh has made the agent known. */
  open() {
    this.loadCommands();
    this.#watch();
  }

  get canPick() {
    return !this.binding.isFixed && this.agent.status === "idle";
  }

  pick(engine) {
    if (!this.canPick) throw new Error("A session keeps the engine that has made its history.");
    this.binding.update({ engine });
    this.#commands.clear();
    this.loadCommands();
  }

  loadCommands() {
    if (this.#isRemote && this.agent.session.header.origin !== "subagent") this.#commands.load();
    else this.#commands.clear();
  }

  /** Writes what has happened between turns, and returns the next turn that the log lacks. */
  async nextTurn(signal) {
    const { turnId, before = [] } = await this.remote.unread(signal);
    for (const { seq, notice, subagentStarted } of before) {
      if (Number(seq) <= this.binding.record.seq) continue;
      if (notice) writeNotice(this.agent.session, notice.text);
      this.binding.update({ seq: Number(seq) });
      if (subagentStarted) await this.subagents.follow(subagentStarted, this.binding.engine);
    }
    return turnId;
  }

  /** Tells whether the router's session has done its work, and then waits until the log has it. */
  async finish(signal) {
    const { session } = await this.remote.unread(signal);
    if (session?.runningTurnId || session?.lastSeq === "0") return false;
    await this.#catchUp();
    await this.agent.whenIdle();
    return true;
  }

  /** A file that cannot be read fails the turn, which then says so. */
  get #isRemote() {
    try {
      return this.binding.engine !== OWN_LOOP;
    } catch {
      return true;
    }
  }

  /** Stands in for the agent's own method. It returns whether another turn is to follow. */
  async #turn() {
    const { phase, inbox } = this.agent;
    const { signal } = phase.abort;
    signal.throwIfAborted();
    // A prompt says why omniloop cannot be reached, when it tries for itself.
    const turnId = await this.#unread(signal).catch(() => undefined);
    signal.throwIfAborted();
    if (!(turnId || inbox.hasPending)) return false;
    const wasNew = !this.remote.id;
    const reason = await new RemoteTurn(this).run(turnId);
    if (reason.kind === "error" && this.binding.record.endedTurnId !== turnId) {
      this.#stuckAt = turnId && this.binding.record.seq;
    }
    if (signal.aborted || this.#closing.signal.aborted) return false;
    if (wasNew) this.loadCommands();
    this.#watch();
    if (reason.kind === "error" && !turnId) return false;
    Object.assign(phase, { abort: new AbortController(), wakeRequested: false, step: 0 });
    return true;
  }

  async #unread(signal) {
    if (!this.remote.id || this.#stuckAt === this.binding.record.seq) return undefined;
    await this.plugin.router.start("", signal);
    return await this.nextTurn(signal);
  }

  #watch() {
    const { id } = this.remote;
    if (id === this.#watched) return;
    this.#stopWatching?.();
    this.#watched = id;
    this.#stopWatching = this.plugin.wakeups.add(id, () => this.#catchUp());
    this.#catchUp();
  }

  #catchUp() {
    const { signal } = this.#closing;
    const check = async () => {
      await this.agent.whenIdle();
      const turnId = await this.nextTurn(signal);
      const isStuck = this.#stuckAt === this.binding.record.seq;
      if (turnId && !isStuck && !signal.aborted) this.agent.wakeDriver();
    };
    this.#checks = this.#checks.then(check).catch(() => {});
    return this.#checks;
  }

  /** A turn that the engine begins by itself must not have more than dsh now allows. */
  #sharePermissions() {
    if (!this.remote.id) return;
    const fields = permissionsOf(this.agent, this.binding.record.canAsk);
    this.remote.call("PATCH", "", fields).catch((error) => {
      this.plugin.ctx.logger.warn(`omniloop: the next prompt will set the mode: ${error.message}`);
    });
  }

  async #close() {
    this.#closing.abort();
    this.#commands.clear();
    this.#stopWatching?.();
    if (this.plugin.drivers.get(this.agent.id) === this) this.plugin.drivers.delete(this.agent.id);
    await this.subagents.close();
  }
}
