// Puts a turn's approvals and questions to the user, in dsh's own dialogs.

import { setTimeout as pause } from "node:timers/promises";

const RETRY_MS = 500;
const STOPPING_MS = 2000;
const NOBODY = { decision: { message: "The user gave no answer." } };

export class Dialogs {
  #ctx;
  #agent;
  #remote;
  #open = new Map();
  #queue = Promise.resolve();

  constructor(ctx, agent, remote) {
    [this.#ctx, this.#agent, this.#remote] = [ctx, agent, remote];
  }

  /** Asks, after what was asked before. `callId` is dsh's name for the call that waits. */
  ask(event, callId) {
    const { id, approval, questions } = event.interactionRequested;
    if (!(approval || questions)) return; // A call of a tool is for the host that declared it.
    const withdrawal = new AbortController();
    this.#open.set(id, withdrawal);
    this.#queue = this.#queue
      .then(() => this.#answer(event, callId, withdrawal.signal))
      .catch(async (error) => {
        if (withdrawal.signal.aborted) return;
        this.#ctx.logger.warn(`omniloop: a response did not get through: ${error.message}`);
        await this.#respond(id, NOBODY, withdrawal.signal).catch(() => {});
      });
  }

  withdraw(id) {
    this.#open.get(id)?.abort();
    this.#open.delete(id);
  }

  /** Takes every dialog away. dsh must have logged that before the turn ends. */
  async close() {
    for (const id of this.#open.keys()) this.withdraw(id);
    await this.#queue;
  }

  async #answer({ seq, turnId, interactionRequested: asked }, callId, signal) {
    const rest = `/events?turnId=${turnId}&afterSeq=${seq}&follow=false&condensed=true`;
    for await (const later of this.#remote.stream("GET", rest, undefined, signal)) {
      if (later.interactionResolved?.interactionId === asked.id) return;
    }
    const response = asked.approval
      ? await this.#approve(asked.approval, callId, signal)
      : await this.#question(asked.questions.questions, signal);
    // A dsh that is stopping drops its dialogs first. The turn must then go on waiting.
    if (response === NOBODY) await pause(STOPPING_MS, null, { signal });
    await this.#respond(asked.id, response, signal);
  }

  async #approve({ toolName, title, command, paths, reason: why }, callId, signal) {
    const what = command || paths.join(", ") || title;
    const reason = why.includes(what) ? why : [what, why].filter(Boolean).join(" — ");
    const request = { agent: this.#agent, toolName, ...(callId && { callId }), reason, signal };
    const outcome = (await this.#ctx.get("approval")?.request(request)) ?? "unavailable";
    return outcome === "unavailable" ? NOBODY : { decision: { allow: outcome === "allowed-once" } };
  }

  async #question(asked, signal) {
    const questions = asked.map(({ text, choices, multiple }, index) => ({
      id: String(index),
      ...headingAndDetail(text),
      options: choices.map(({ label, description }) => ({ label, description })),
      multiSelect: multiple,
    }));
    const request = { agent: this.#agent, questions, signal };
    const given = await this.#ctx
      .get("userQuestions")
      ?.ask(request)
      .catch(() => undefined);
    if (!given) return NOBODY;
    const answers = questions.map(({ id }) => {
      const { selected = [], custom } = given.answers.find((answer) => answer.id === id) ?? {};
      const values = [...selected, custom].filter(Boolean);
      return { values: values.length ? values : ["(skipped)"] };
    });
    return { answers: { answers } };
  }

  async #respond(interactionId, response, signal) {
    for (;;) {
      signal.throwIfAborted();
      try {
        return await this.#remote.call("POST", "/respond", { interactionId, response }, signal);
      } catch (error) {
        if (error.reason === "INTERACTION_NOT_OPEN") return undefined;
        if (error.reason !== "ENGINE_UNAVAILABLE") throw error;
      }
      await pause(RETRY_MS, null, { signal });
    }
  }
}

/** dsh shows a question as one line, and its detail as Markdown. */
function headingAndDetail(text) {
  const [question, ...rest] = text.trim().split("\n");
  return rest.length ? { question, detail: rest.join("\n").trim() } : { question };
}
