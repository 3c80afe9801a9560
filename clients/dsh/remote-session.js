// The router's session that stands behind one of dsh's. It is made for the first prompt.

import { LlmError } from "@deepseek-ai/dsh-llm";
import { permissionsOf, withSafeLimits } from "./permissions.js";
import { lendRoute, OWN_LOGIN } from "./routes.js";

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];

export class RemoteSession {
  #plugin;
  #agent;
  #session;
  #binding;

  constructor(plugin, agent, binding) {
    [this.#plugin, this.#binding] = [plugin, binding];
    [this.#agent, this.#session] = [agent, agent.session];
  }

  /** A fork's record names its parent's session, until it has its own. */
  get id() {
    const { remoteId, ownerId } = this.#binding.record;
    return ownerId === this.#session.id ? remoteId : undefined;
  }

  get cwd() {
    return this.#session.header.cwd ?? process.cwd();
  }

  call(method, path, body, signal) {
    return this.#plugin.router.call(method, `/v1/sessions/${this.id}${path}`, body, signal);
  }

  stream(method, path, body, signal) {
    return this.#plugin.router.stream(method, `/v1/sessions/${this.id}${path}`, body, signal);
  }

  /**
   * Returns the first turn that dsh's log does not hold in full, the events that come `before` it
   * and belong to no turn, and the session as it is now.
   */
  async unread(signal) {
    if (!this.id) return {};
    const found = await orNothing(this.call("GET", "", undefined, signal));
    if (!found) return {};
    const { session } = found;
    const { seq } = this.#binding.record;
    const query = `/events?afterSeq=${seq}&follow=false&condensed=true`;
    const before = [];
    if (Number(session.lastSeq) > seq) {
      for await (const event of this.stream("GET", query, undefined, signal)) {
        if (event.turnId) return { turnId: event.turnId, before, session };
        before.push(event);
      }
    }
    return { turnId: session.runningTurnId || session.queuedTurnIds[0], before, session };
  }

  /**
   * Makes the session ready for a prompt, with dsh's model and permissions as they are now.
   * `history` is dsh's log before that prompt. It returns why the model is not used, if it is not.
   */
  async prepare(config, history, signal) {
    const { router } = this.#plugin;
    const { engine, record } = this.#binding;
    await router.start(engine, signal);
    const { model = OWN_LOGIN, problem } = await lendRoute(this.#plugin, config, signal);
    if (problem && record.hasUsedRoute) {
      const words = "This session has run on a model of dsh's, so it goes to no other provider.";
      throw new LlmError(`${problem} ${words}`, "ROUTE_UNAVAILABLE");
    }
    const offered = await this.#describeEngine(signal);
    const has = (capability) => offered?.description?.capabilities.includes(capability) === true;
    const hasEffort = has("reasoning-effort") && EFFORTS.includes(config.reasoningEffort);
    const canAsk = has("approvals");
    const reasoningEffort = hasEffort ? config.reasoningEffort : "";
    const allowed = withSafeLimits(permissionsOf(this.#agent, canAsk), offered);
    const fields = { model, reasoningEffort, ...allowed };
    if (this.id && (await orNothing(this.call("PATCH", "", fields, signal)))) return problem;

    const made =
      (await this.#fork(signal)) ??
      (await this.#import(history, signal)) ??
      (await this.#create(fields, signal));
    const place = { seq: Number(made.lastSeq), endedTurnId: "", canAsk };
    const labels = { host: "dsh", "dsh-session": this.#session.id };
    await router.call("PATCH", `/v1/sessions/${made.id}`, { ...fields, labels }, signal);
    this.#binding.update({ engine, remoteId: made.id, ownerId: this.#session.id, ...place });
    return problem;
  }

  async #describeEngine(signal) {
    const { engines } = await this.#plugin.router.call("GET", "/v1/engines", undefined, signal);
    const engine = engines.find(({ id }) => id === this.#binding.engine);
    // The router waits for an engine that is only starting again.
    if (!engine?.problem || (engine.description && !engine.description.problem)) return engine;
    const { message, fix } = engine.problem;
    throw new LlmError([message, fix].filter(Boolean).join(" Run: "), "ENGINE_UNAVAILABLE");
  }

  async #fork(signal) {
    const { remoteId, endedTurnId: turnId } = this.#binding.record;
    if (this.id || !turnId) return undefined;
    const copy = (how) => {
      const fields = { turnId, requestId: `dsh-${how}:${this.#session.id}` };
      return this.#plugin.router.call("POST", `/v1/sessions/${remoteId}/${how}`, fields, signal);
    };
    const handOff = (error) =>
      error.reason === "NOT_SUPPORTED" ? copy("hand-off") : Promise.reject(error);
    return (await orNothing(copy("fork").catch(handOff)))?.session;
  }

  /** This is for a history that dsh-omniloop made, or whose session the router has lost. */
  async #import(history, signal) {
    if (!this.#binding.hasReplies) return undefined;
    const events = history.map(({ data: { stream, ...data }, ...event }) => ({ ...event, data }));
    const name = `dsh:${this.#session.id}@${events.length}`;
    const fields = { name, engine: this.#binding.engine, cwd: this.cwd, events };
    return await this.#plugin.router.call("POST", "/local/import", fields, signal);
  }

  async #create(fields, signal) {
    const { engine } = this.#binding;
    const requestId = `dsh:${this.#session.id}@${this.#session.seq}`;
    const request = { ...fields, engine, cwd: this.cwd, requestId };
    return (await this.#plugin.router.call("POST", "/v1/sessions", request, signal)).session;
  }
}

const orNothing = (call) =>
  call.catch((error) => (error.reason === "SESSION_NOT_FOUND" ? undefined : Promise.reject(error)));
