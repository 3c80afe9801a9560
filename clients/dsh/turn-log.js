// Writes one turn to dsh's log, in the order on which dsh insists when it reads the log again.

import {
  createAssistantMessage,
  createSystemMessage,
  createToolResultMessage,
} from "@deepseek-ai/dsh-llm";
import { headerEquals, TOOL_OUTCOME_UNKNOWN } from "@deepseek-ai/dsh-session";
import { LiveReply } from "./live-reply.js";

const APPEND = { surfaceOp: "append" };
const NO_RESULT = "dsh stopped following this turn before the tool's result came.";

/** A command's row is the one remark that dsh shows to its user, and not to a model. */
export function writeNotice(session, text) {
  const commandId = `omniloop-${session.seq}`;
  session.append("command/run", { commandId, name: "omniloop", source: { kind: "user" } });
  session.append("command/done", { commandId, kind: "success", text });
}

export class TurnLog {
  #agent;
  #session;
  #phase;
  #isInStep = false;
  #hasReplied = false;
  #live;
  /** The `seq` of each call that waits for its result. */
  #openCalls = new Map();
  /** Messages that must not come between a call and its result. */
  #held = [];

  constructor(agent) {
    [this.#agent, this.#session, this.#phase] = [agent, agent.session, agent.phase];
    this.#session.append("turn/start", { turn: this.#phase.turn + 1 });
    this.#phase.turn += 1;
  }

  get position() {
    return { turn: this.#phase.turn, step: this.#phase.step };
  }

  /** Says which of dsh's models the turn was begun with. */
  header(config, contextWindow) {
    this.#enterStep();
    const before = this.#session.requestHeader();
    if (!(before && headerEquals(before, { config }))) {
      const reason = before ? "change" : "initial";
      this.#session.append("request/header", { header: { config }, reason });
    }
    const context = { provider: config.provider, model: config.model };
    if (contextWindow) context.contextWindow = contextWindow;
    if (JSON.stringify(context) !== JSON.stringify(this.#session.requestContext())) {
      this.#session.append("request/context", context);
    }
  }

  user(message) {
    this.#held.push(message);
    this.#release();
  }

  notice(text) {
    writeNotice(this.#session, text);
  }

  chunk(chunk) {
    this.#reply().add(chunk);
  }

  /** Drops what has streamed, as when the engine tries a call again. */
  discard() {
    const [live, stream] = [this.#live, this.#live?.stream];
    this.#live = undefined;
    live?.end(this.#session.append("assistant/attempt", { ...this.position, stream }));
    this.#release();
  }

  assistant({ content, source, usage, finish, interrupted }) {
    const live = this.#reply();
    live.complete(content);
    if (usage) live.push({ type: "usage", usage });
    if (finish) live.push({ type: "finish", reason: finish });
    const message = createAssistantMessage({ content, source });
    const more = { ...(usage && { usage }), ...(interrupted && { interrupted }) };
    const data = { ...this.position, message, ...more, stream: live.stream };
    live.end(this.#session.append("assistant/message", data, APPEND));
    [this.#live, this.#hasReplied] = [undefined, true];
    for (const { type, id: callId, name, arguments: text } of content) {
      if (type !== "tool-call") continue;
      const call = { ...this.position, callId, name, arguments: text };
      this.#openCalls.set(callId, this.#session.append("tool/call", call).seq);
    }
    this.#release();
  }

  isOpen(callId) {
    return this.#openCalls.has(callId);
  }

  result(callId, { content, isError, meta, isUnknown }) {
    const message = createToolResultMessage({ callId, content, isError });
    const error = { name: "ToolOutcomeUnknownError", code: TOOL_OUTCOME_UNKNOWN };
    const more = { ...(meta && { meta }), ...(isUnknown && isError && { error }) };
    const intent = { ...APPEND, sourceEventSeqs: [this.#openCalls.get(callId)] };
    this.#session.append("tool/result", { ...this.position, message, ...more }, intent);
    this.#openCalls.delete(callId);
    this.#release();
  }

  end(reason) {
    this.#live?.end();
    this.#live = undefined;
    const content = [{ type: "text", text: NO_RESULT }];
    for (const callId of [...this.#openCalls.keys()]) {
      this.result(callId, { content, isError: true, isUnknown: true });
    }
    this.#release();
    this.#leaveStep();
    this.#session.append("turn/end", { turn: this.#phase.turn, reason });
  }

  #reply() {
    if (!this.#live) {
      this.#enterStep();
      this.#live = new LiveReply(this.#agent, this.position);
    }
    return this.#live;
  }

  #release() {
    if (this.#live || this.#openCalls.size || !this.#held.length) return;
    this.#enterStep();
    for (const message of this.#held.splice(0)) {
      this.#session.append("user/message", message, APPEND);
    }
  }

  /** A step is one reply with its tools' results. It cannot end while a call is open. */
  #enterStep() {
    if (this.#hasReplied && !this.#openCalls.size) this.#leaveStep();
    if (this.#isInStep) return;
    this.#phase.step += 1;
    this.#session.append("step/start", this.position);
    this.#isInStep = true;
    if (this.#session.surface.nodes.length) return;
    // dsh's own loop can go on from this log only if a system message stands first.
    const message = createSystemMessage("");
    this.#session.append("system/message", { ...this.position, message }, APPEND);
  }

  #leaveStep() {
    if (this.#isInStep) this.#session.append("step/end", this.position);
    this.#isInStep = this.#hasReplied = false;
  }
}
