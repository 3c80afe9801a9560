// Lets a program read a turn: its events as they come, and then its result.

import { CallError, TurnFailedError } from "./errors.js";
import { type Deciders, Responder } from "./responder.js";
import type { Event, Message, TurnEnded } from "./schema.js";
import type { Session } from "./session.js";
import { parse, type Schema } from "./tools.js";

export interface TurnResult {
  completed: boolean;
  /** The last thing that the assistant said. */
  text: string;
  /** Every finished message, starting with the prompt. */
  messages: Message[];
  /** Why it ended, and what it used. */
  ended: TurnEnded;
}

export interface ReadOptions<Value> extends Deciders {
  signal?: AbortSignal | undefined;
  resultSchema?: Schema<Value>;
}

/** Returns the text of a message, without its reasoning. */
export const textOf = (message: Message): string =>
  message.content.flatMap(({ text }) => text || []).join("\n\n");

/**
 * It runs whether or not you read it. The host's tools and deciders run only while you do.
 * Iterating, `text` and `result` each go on from where the last of them stopped.
 */
export class Turn<Value = unknown> implements AsyncIterable<Event> {
  readonly session: Session;
  readonly id: string;
  readonly #options: ReadOptions<Value>;
  readonly #responder: Responder;
  readonly #messages: Message[] = [];
  readonly #streamed = new Set<string>();
  #events: AsyncGenerator<Event, void> | undefined;
  #seq = "0";
  #ended: TurnEnded | undefined;

  /** @internal */
  constructor(
    session: Session,
    id: string,
    options: ReadOptions<Value>,
    events?: AsyncGenerator<Event, void>,
  ) {
    [this.session, this.id, this.#options, this.#events] = [session, id, options, events];
    this.#responder = new Responder(session, options);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Event, void> {
    const rest = { turnId: this.id, afterSeq: this.#seq, signal: this.#options.signal };
    const events = this.#events ?? this.session.events({ ...rest, follow: true });
    this.#events = undefined;
    if (this.#ended) return;
    for await (const event of events) {
      this.#note(event);
      yield event;
      this.#responder.check();
      if (this.#ended) return;
    }
    throw new CallError("TURN_NOT_FOUND", `The turn ${this.id} is gone, with no end.`);
  }

  /**
   * Yields the assistant's text as it streams, with that of any attempt that the engine drops.
   * At the end it throws `TurnFailedError` unless the turn completed.
   */
  async *text(): AsyncGenerator<string, void> {
    let lastBlock = "";
    for await (const { chunk, message } of this) {
      const isWhole = message?.role === "ROLE_ASSISTANT" && !this.#streamed.has(message.id);
      const piece = isWhole ? textOf(message) : chunk?.textDelta;
      if (!piece) continue;
      const block = `${chunk?.messageId ?? message?.id}/${chunk?.index}`;
      yield lastBlock && lastBlock !== block ? `\n\n${piece}` : piece;
      lastBlock = block;
    }
    await this.#completed();
  }

  /** Waits for the turn to end. It does not throw for a turn that has failed. */
  async result(): Promise<TurnResult> {
    for await (const _ of this);
    const ended = this.#ended as TurnEnded;
    const said = this.#messages.filter(({ role }) => role === "ROLE_ASSISTANT").map(textOf);
    const completed = ended.reason === "TURN_END_REASON_COMPLETED";
    return { completed, text: said.findLast(Boolean) ?? "", messages: this.#messages, ended };
  }

  /** Waits for the result of a prompt that has a `resultSchema`, or throws `TurnFailedError`. */
  async value(): Promise<Value> {
    const { result } = (await this.#completed()).ended;
    if (!result) throw new TypeError("The turn has no value, as its prompt had no resultSchema.");
    return await parse(result, this.#options.resultSchema);
  }

  /** Stops the turn, unless it has ended. */
  async cancel(): Promise<void> {
    if (!this.#ended) await this.session.cancel(this.id);
  }

  /** Lets go of a turn that you have not begun to read. It goes on, and can be read later. */
  async close(): Promise<void> {
    const events = this.#events;
    this.#events = undefined;
    await events?.return();
  }

  #note(event: Event): void {
    this.#seq = event.seq;
    this.#ended = event.turnEnded;
    if (event.chunk?.textDelta) this.#streamed.add(event.chunk.messageId);
    if (event.message) this.#messages.push(event.message);
    this.#responder.observe(event);
  }

  async #completed(): Promise<TurnResult> {
    const result = await this.result();
    if (!result.completed) throw new TurnFailedError(result);
    return result;
  }
}
