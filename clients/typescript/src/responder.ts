// Answers a turn's interactions with the host's functions.

import { hasReason } from "./errors.js";
import type {
  Approval,
  DecisionInput,
  Event,
  Interaction,
  InteractionResponseInput,
  Question,
} from "./schema.js";
import type { Session } from "./session.js";
import { run } from "./tools.js";
import { pause } from "./transport.js";

type Decider<Asked, Answer> = (
  asked: Asked,
  options: { signal: AbortSignal },
) => Answer | Promise<Answer>;

/** If you give only one of these, the other kind of request is refused, so that no turn hangs. */
export interface Deciders {
  /** Only `true` or a decision can allow. A string refuses, and the model is told it. */
  onApproval?: Decider<Approval, boolean | string | DecisionInput>;
  /** It returns the answer, or the labels of several choices. `undefined` declines. */
  onQuestion?: Decider<Question, string | string[] | undefined>;
}

const RETRY_MS = 500;
const FAILED = { decision: { message: "The host failed as it decided on this." } };

/** What this program is answering. Two readers of one turn must not run a tool twice. */
const answering = new Map<string, AbortController>();

export class Responder {
  readonly #session: Session;
  readonly #deciders: Deciders;
  readonly #signal: AbortSignal | undefined;
  readonly #errors: unknown[] = [];
  #asking: Promise<unknown> = Promise.resolve();

  constructor(session: Session, deciders: Deciders & { signal?: AbortSignal | undefined }) {
    this.#session = session;
    this.#deciders = deciders;
    this.#signal = deciders.signal;
  }

  /** Takes the turn's next event. */
  observe(event: Event): void {
    const { interactionRequested: asked, interactionResolved: resolved } = event;
    if (resolved) answering.get(`${event.sessionId}/${resolved.interactionId}`)?.abort();
    if (asked && this.#takes(asked)) this.#begin(event, asked);
  }

  /** Throws what a decider has thrown, once. */
  check(): void {
    if (this.#errors.length) throw this.#errors.shift();
  }

  #takes({ hostToolCall: call }: Interaction): boolean {
    if (call) return Object.hasOwn(this.#session.tools, call.name);
    return Boolean(this.#deciders.onApproval ?? this.#deciders.onQuestion);
  }

  #begin(event: Event, asked: Interaction): void {
    const [key, withdrawal] = [`${event.sessionId}/${asked.id}`, new AbortController()];
    if (answering.has(key)) return;
    answering.set(key, withdrawal);
    const signal = AbortSignal.any([withdrawal.signal, this.#signal ?? []].flat());
    const answer = () =>
      this.#answer(event, asked, signal)
        .catch(async (error) => {
          if (signal.aborted) return;
          this.#errors.push(error);
          // The reader learns of the error at the next event, and none comes while the turn waits.
          await this.#session.respond(asked.id, FAILED).catch(() => {});
        })
        .finally(() => answering.delete(key));
    if (asked.hostToolCall) answer();
    else this.#asking = this.#asking.then(answer); // A person is asked one thing at a time.
  }

  async #answer(event: Event, asked: Interaction, signal: AbortSignal): Promise<void> {
    if (!(await this.#session.isOpen(event))) return;
    const response = await this.#responseTo(asked, signal).catch((error) => {
      if (!signal.aborted) this.#errors.push(error);
      return FAILED;
    });
    for (;;) {
      signal.throwIfAborted();
      try {
        await this.#session.respond(asked.id, response);
        return;
      } catch (error) {
        if (!hasReason(error, "ENGINE_UNAVAILABLE")) throw error;
      }
      await pause(RETRY_MS, signal);
    }
  }

  async #responseTo(asked: Interaction, signal: AbortSignal): Promise<InteractionResponseInput> {
    const { hostToolCall: call, approval, questions } = asked;
    const { onApproval, onQuestion } = this.#deciders;
    if (call) return { toolResult: await run(this.#session.tools[call.name], call, signal) };
    if (approval && onApproval) {
      const verdict = await onApproval(approval, { signal });
      if (typeof verdict === "string") return { decision: { message: verdict } };
      return { decision: (typeof verdict === "object" && verdict) || { allow: verdict === true } };
    }
    if (!(questions && onQuestion)) return { decision: { message: "Nobody is there to answer." } };
    const answers = [];
    for (const question of questions.questions) {
      const answer = await onQuestion(question, { signal });
      if (answer === undefined) return { decision: {} };
      answers.push({ values: [answer].flat() });
    }
    return { answers: { answers } };
  }
}
