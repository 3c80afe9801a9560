// One conversation with one engine.

import type { EventSourceMessage } from "eventsource-parser";
import { hasReason } from "./errors.js";
import type {
  ContentBlockInput,
  Event,
  InteractionResponseInput,
  Session as SessionInfo,
} from "./schema.js";
import { schemaText, type Tools } from "./tools.js";
import type { RequestOf, Transport } from "./transport.js";
import { type ReadOptions, Turn } from "./turn.js";

/** An image is its bytes, a Blob, or an attachment that is stored already. */
export type Image = Uint8Array | Blob | { id: string };

type Fields<Name extends "Prompt" | "Watch"> = Omit<RequestOf<Name>, "sessionId">;

export interface PromptOptions<Value>
  extends ReadOptions<Value>, Pick<Fields<"Prompt">, "budget" | "approvesPlan" | "requestId"> {
  images?: Image[];
  /** Aborting it cancels the turn, and makes the reading throw. */
  signal?: AbortSignal | undefined;
}

export class Session {
  readonly id: string;
  /** The session as it was when this object was made. */
  readonly info: SessionInfo;
  readonly tools: Tools;
  readonly #transport: Transport;

  /** @internal */
  constructor(transport: Transport, info: SessionInfo, tools: Tools) {
    [this.id, this.info, this.tools, this.#transport] = [info.id, info, tools, transport];
  }

  /** Starts a turn, and returns it once the router has stored the prompt. */
  async prompt<Value>(text: string, options: PromptOptions<Value> = {}): Promise<Turn<Value>> {
    const { images, signal, resultSchema, budget, approvesPlan, requestId } = options;
    const content = await this.#content(text, images, signal);
    const fields = { budget, approvesPlan, requestId, resultSchema: schemaText(resultSchema) };
    signal?.throwIfAborted();
    // Until the turn has a name, an abort could leave it running with nobody to cancel it.
    const reading = new AbortController();
    const messages = this.#transport.stream(
      "Prompt",
      { sessionId: this.id, content, ...fields },
      { isEndless: true, signal: reading.signal },
    );
    const { turnId } = JSON.parse(((await messages.next()).value as EventSourceMessage).data);
    const events = eventsIn(messages);
    await events.next();
    const turn = new Turn(this, turnId, options, events as AsyncGenerator<Event, void>);
    const stop = () => {
      turn.cancel().catch(() => {}); // The reader is told of the abort either way.
      reading.abort(signal?.reason);
    };
    if (signal?.aborted) stop();
    else signal?.addEventListener("abort", stop, { once: true });
    return turn;
  }

  /** Returns a turn to read from its start: by default the running one, or else the latest. */
  async attach<Value>(turnId = "", options: ReadOptions<Value> = {}): Promise<Turn<Value>> {
    const [sessionId, { signal }] = [this.id, options];
    turnId ||= (await this.#transport.call("GetSession", { sessionId }, signal)).session
      ?.runningTurnId as string;
    const { turn } = await this.#transport.call("GetTurn", { sessionId, turnId }, signal);
    return new Turn(this, turn?.id as string, options);
  }

  /** Adds a message to the running turn. */
  async steer(text: string, { images }: { images?: Image[] } = {}): Promise<void> {
    const content = await this.#content(text, images);
    await this.#transport.call("Steer", { sessionId: this.id, content });
  }

  /** Stops one turn, or else the running turn and all that are queued. */
  async cancel(turnId = ""): Promise<void> {
    const attempt = () => this.#transport.call("Cancel", { sessionId: this.id, turnId });
    await (turnId ? this.#transport.retry(attempt) : attempt());
  }

  /** Answers an interaction. It returns false if that has been answered or withdrawn already. */
  async respond(interactionId: string, response: InteractionResponseInput): Promise<boolean> {
    try {
      await this.#transport.call("Respond", { sessionId: this.id, interactionId, response });
      return true;
    } catch (error) {
      if (hasReason(error, "INTERACTION_NOT_OPEN")) return false;
      throw error;
    }
  }

  /** Tells whether the interaction that an event asks for still waits. */
  async isOpen({ seq, turnId, interactionRequested: asked }: Event): Promise<boolean> {
    for await (const later of this.events({ afterSeq: seq, turnId, condensed: true })) {
      if (later.interactionResolved?.interactionId === asked?.id) return false;
    }
    return true;
  }

  /** Yields the log after `afterSeq`, to its present end, or with `follow` for ever. */
  async *events(
    options: Fields<"Watch"> & { signal?: AbortSignal | undefined } = {},
  ): AsyncGenerator<Event, void> {
    const { signal, follow = false, ...fields } = options;
    const request = { sessionId: this.id, follow, ...fields };
    const messages = this.#transport.stream("Watch", request, { isEndless: follow, signal });
    for await (const { data } of messages) yield JSON.parse(data);
  }

  async #content(text: string, images: Image[] = [], signal?: AbortSignal) {
    const blocks: ContentBlockInput[] = text ? [{ text }] : [];
    for (const image of images) {
      if ("id" in image) blocks.push({ image: { id: image.id } });
      else {
        const data = base64(
          image instanceof Blob ? new Uint8Array(await image.arrayBuffer()) : image,
        );
        const put = () => this.#transport.call("PutAttachment", { data }, signal);
        blocks.push({ image: (await this.#transport.retry(put, signal)).attachment ?? {} });
      }
    }
    return blocks;
  }
}

/** Its first item is empty. A generator that has not begun would not close its source. */
async function* eventsIn(messages: AsyncGenerator<EventSourceMessage, void>) {
  try {
    yield;
    for await (const { event, data } of messages) if (!event) yield JSON.parse(data) as Event;
  } finally {
    await messages.return();
  }
}

function base64(bytes: Uint8Array): string {
  let binary = "";
  for (let start = 0; start < bytes.length; start += 8192) {
    binary += String.fromCharCode(...bytes.subarray(start, start + 8192));
  }
  return btoa(binary);
}
