// Reads one of the router's turns from its start, and writes what dsh's log lacks of it.

import { createUserMessage } from "@deepseek-ai/dsh-llm";
import { toDsh } from "./attachments.js";
import { Dialogs } from "./dialogs.js";
import { claim, steer } from "./steering.js";
import * as translate from "./translate.js";

export class Mirror {
  #driver;
  #log;
  #turnId;
  #dialogs;
  #routeProblem;
  /** Each call so far, by the engine's id, with the source of the message that made it. */
  #calls = new Map();

  /** `routeProblem` says why the turn does not use dsh's model, if it does not. */
  constructor(driver, log, turnId, routeProblem) {
    [this.#driver, this.#log, this.#turnId, this.#routeProblem] = [
      driver,
      log,
      turnId,
      routeProblem,
    ];
    this.#dialogs = new Dialogs(driver.plugin.ctx, driver.agent, driver.remote);
  }

  /** Returns why the turn ended, as dsh says it. */
  async run(signal) {
    const { plugin, agent, remote } = this.#driver;
    const stopSteering = steer(plugin, agent, remote, this.#turnId);
    try {
      const path = `/events?turnId=${this.#turnId}&condensed=true`;
      for await (const event of remote.stream("GET", path, undefined, signal)) {
        await this.#take(event, signal);
        if (event.turnEnded) return translate.turnEnd(event.turnEnded);
      }
      throw new Error("The turn's session was deleted in omniloop.");
    } finally {
      stopSteering();
      await this.#dialogs.close();
    }
  }

  /** An event that dsh refuses must not keep all later ones from its log. */
  async #take(event, signal) {
    const { binding } = this.#driver;
    const seq = Number(event.seq);
    try {
      await this.#recall(event);
      if (seq > binding.record.seq) await this.#write(event, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (seq <= binding.record.seq) return;
      this.#log.notice(`An event is only in omniloop's log. ${error.message}`);
      binding.update({ seq });
    }
  }

  /** Does what is needed also for an event that was written before dsh was restarted. */
  async #recall(event) {
    const { message, interactionRequested: asked, interactionResolved, subagentStarted } = event;
    for (const [index, { toolCall }] of (message?.content ?? []).entries()) {
      if (!toolCall) continue;
      // An engine's id is unique only in its turn.
      const id = `call_${this.#log.position.turn}_${event.seq}_${index}`;
      const block = translate.toolCall(id, toolCall);
      this.#calls.set(toolCall.id, { block, source: this.#sourceOf(message) });
    }
    if (asked) {
      const callId = this.#calls.get(asked.toolCallId)?.block.id;
      this.#dialogs.ask(event, this.#log.isOpen(callId) ? callId : undefined);
    }
    if (interactionResolved) this.#dialogs.withdraw(interactionResolved.interactionId);
    if (subagentStarted) {
      await this.#driver.subagents.follow(subagentStarted, this.#driver.binding.engine);
    }
  }

  async #write(event, signal) {
    const { message, chunk, notice, plan, routeSelected: route, turnEnded } = event;
    const { plugin, agent, binding } = this.#driver;
    if (chunk) return this.#log.chunk(chunk);
    // Nothing waits between an event and its place, so that dsh stores the two together.
    const isReply = message?.role === "ROLE_ASSISTANT";
    const content = message && !isReply && (await toDsh(plugin, message.content, signal));
    const place = { seq: Number(event.seq) };
    if (isReply) this.#reply(message);
    else if (message?.role === "ROLE_TOOL") this.#result(message, content);
    else if (message) Object.assign(place, this.#user(message, content));
    else if (event.attemptDiscarded) this.#log.discard();
    else if (plan) agent.session.append("todo/write", { todos: translate.todos(plan) });
    else if (notice && notice.kind !== "plan") this.#log.notice(notice.text);
    else if (route) Object.assign(place, this.#route(route));
    else if (turnEnded) place.endedTurnId = this.#turnId;
    else return undefined;
    return binding.update(place);
  }

  #user({ source }, content) {
    const { agent, binding } = this.#driver;
    const isOurs = [true, this.#turnId].includes(binding.record.promptedTurnId);
    if (source.kind === "user" && isOurs) return { promptedTurnId: "" };
    const waiting = source.kind === "steer" && claim(agent, content, this.#log.position.turn);
    this.#log.user(waiting || createUserMessage({ content, source: { kind: "user" } }));
    return {};
  }

  #reply(message) {
    const content = message.content.flatMap(({ text, reasoning, toolCall }) => {
      if (toolCall) return this.#calls.get(toolCall.id).block;
      if (reasoning) return { type: "reasoning", text: reasoning };
      return text ? { type: "text", text } : [];
    });
    if (!content.length) return this.#log.discard();
    const { usage, finishReason, interrupted } = message;
    const hasFinished = !finishReason.endsWith("UNSPECIFIED");
    return this.#log.assistant({
      content,
      source: this.#sourceOf(message),
      usage: usage && translate.usage(usage),
      finish: hasFinished && translate.finishReason(finishReason),
      interrupted,
    });
  }

  #result(message, content) {
    const { block, source } = this.#calls.get(message.toolCallId);
    // dsh has closed a call that was running when it stopped, and takes no result without one.
    if (!this.#log.isOpen(block.id)) this.#log.assistant({ content: [block], source });
    const diffs = message.content.flatMap(({ diff }) => (diff ? translate.hunks(diff) : []));
    const { isError, outcomeUnknown: isUnknown } = message;
    this.#log.result(block.id, { content, isError, isUnknown, meta: diffs.length && { diffs } });
  }

  #route(route) {
    const problem = this.#routeProblem;
    if (route.route !== "native") return { hasUsedRoute: true, routeNotice: "" };
    const routeNotice = translate.fallbackNotice(problem || route.reason, route);
    if (routeNotice !== this.#driver.binding.record.routeNotice) this.#log.notice(routeNotice);
    return { routeNotice };
  }

  #sourceOf({ source }) {
    const { engine } = this.#driver.binding;
    return { provider: engine, model: source.model || engine };
  }
}
