// Runs one of dsh's turns on the router: a new prompt, or a turn that dsh's log has yet to hold.

import { assembleContextFor } from "@deepseek-ai/dsh-agent";
import { LlmError } from "@deepseek-ai/dsh-llm";
import { toRouter } from "./attachments.js";
import { Mirror } from "./mirror.js";
import { isNarrower, PERMISSION_EVENTS, permissionsOf, planModeOf } from "./permissions.js";
import { TurnLog } from "./turn-log.js";

const CANCEL_MS = 15_000;
const NARROWED =
  "The turn was stopped, because its engine keeps the permissions that it began with.";

export class RemoteTurn {
  #driver;
  #log;
  #turnId;
  #routeProblem;
  #reading = new AbortController();
  #grace;

  constructor(driver) {
    this.#driver = driver;
    this.#log = new TurnLog(driver.agent);
  }

  /** `unreadId` names the turn to catch up on. Without it, the inbox gives the prompt. */
  async run(unreadId) {
    const { agent } = this.#driver;
    const { signal } = agent.phase.abort;
    const stop = () => this.#stop(signal.reason);
    signal.addEventListener("abort", stop);
    const stopGuarding = this.#guardPermissions();
    let reason;
    try {
      this.#turnId = unreadId;
      reason =
        unreadId || (await this.#prompt(signal)) ? await this.#follow() : { kind: "completed" };
    } catch (error) {
      const code = error.failure?.code || error.reason || "UNKNOWN";
      // Unless it got no answer, the router has not taken the prompt.
      const { binding } = this.#driver;
      const isRefused = binding.record.promptedTurnId === true && !this.#reading.signal.aborted;
      if (isRefused && error.reason !== "UNREACHABLE") binding.update({ promptedTurnId: "" });
      reason = { kind: "error", error: { code, message: error.message } };
    } finally {
      signal.removeEventListener("abort", stop);
      stopGuarding();
      clearTimeout(this.#grace);
    }
    if (signal.aborted && reason.kind !== "completed") {
      const { kind, reason: words } = signal.reason;
      reason = { kind: "aborted", reason: { kind, ...(words && { reason: words }) } };
    }
    if (reason.kind === "error") {
      const error = new LlmError(reason.error.message, reason.error.code);
      agent.dispatch.emit("agent/error", { ...this.#log.position, error });
    }
    this.#log.end(reason);
    return reason;
  }

  async #prompt(signal) {
    const { plugin, agent, binding, remote } = this.#driver;
    const { session } = agent;
    const events = session.snapshotEvents();
    const history = events.slice(
      0,
      events.findLastIndex(({ type }) => type === "turn/start"),
    );
    binding.update({ engine: binding.engine });
    const claimed = agent.inbox.claim("next-turn", this.#log.position.turn);
    for (const message of claimed) this.#log.user(message);
    if (claimed.some(({ source }) => source.kind === "goal")) {
      throw new LlmError("A goal needs dsh's own tools, which this engine lacks.", "UNSUPPORTED");
    }
    planModeOf(agent)?.onBoundary(session);
    // dsh's notices speak of its own loop.
    const words = claimed.filter(
      ({ source }) => source.form !== "notice" && source.kind !== "user-approval",
    );
    if (!words.length) return false;

    // These two are how dsh's picker says which model is chosen.
    await plugin.ctx.systemPrompt.assemble(assembleContextFor(agent, signal));
    const { turn, step } = this.#log.position;
    const { config, preparedCall } = await agent.prepareRequest(turn, step, signal);
    this.#log.header(config, preparedCall?.context?.contextWindow);
    this.#routeProblem = await remote.prepare(config, history, signal);
    const content = await toRouter(
      plugin,
      words.flatMap((message) => message.content),
      signal,
    );
    binding.update({ promptedTurnId: true });
    await plugin.ctx.sessions.flush(session);
    signal.throwIfAborted();

    // A cancel waits for the turn's id, or the turn could run with nobody to stop it.
    const request = { content, requestId: words.at(-1).id };
    for await (const { turnId } of remote.stream(
      "POST",
      "/prompt",
      request,
      this.#reading.signal,
    )) {
      this.#turnId = turnId;
      break;
    }
    binding.update({ promptedTurnId: this.#turnId });
    if (signal.aborted) this.#stop(signal.reason);
    return true;
  }

  /** Another host's turn may have got in before ours. */
  async #follow() {
    const { subagents } = this.#driver;
    const { signal } = this.#reading;
    for (;;) {
      const turnId = (await this.#driver.nextTurn(signal)) || this.#turnId;
      const mirror = new Mirror(this.#driver, this.#log, turnId, this.#routeProblem);
      const reason = await mirror.run(signal);
      if (turnId !== this.#turnId) continue;
      await subagents.closeFinished(signal);
      return reason;
    }
  }

  /** When dsh itself stops, the turn goes on. Any other cause cancels it. */
  #stop(cause) {
    if (cause.kind === "disposed") return this.#reading.abort();
    this.#grace ??= setTimeout(() => this.#reading.abort(), CANCEL_MS);
    if (!this.#turnId) return undefined;
    // If this fails, the turn is still running when dsh next looks, and shows as such.
    return this.#driver.remote.call("POST", "/cancel", { turnId: this.#turnId }).catch(() => {});
  }

  #guardPermissions() {
    const { agent } = this.#driver;
    const before = permissionsOf(agent);
    const { abort } = agent.phase;
    const check = () => {
      if (!isNarrower(permissionsOf(agent), before)) return;
      if (abort.signal.aborted || agent.phase.abort !== abort) return;
      this.#log.notice(NARROWED);
      agent.cancel({ kind: "user" }, { keepInbox: true });
    };
    return agent.ctx.on("session/event", (session, { type }) => {
      // dsh takes no new event while it is telling of one.
      if (session === agent.session && PERMISSION_EVENTS.includes(type)) queueMicrotask(check);
    });
  }
}
