// Lets the AI SDK's `useChat` talk to omniloop. Each chat is one session, found by its key.

import type { ChatTransport, UIMessage, UIMessageChunk } from "ai";
import type { Omniloop, SessionOptions } from "./client.js";
import type { Session } from "./session.js";
import type { Turn } from "./turn.js";
import { UiChunks } from "./ui-chunks.js";

/** Where an assistant's message stopped to wait for an approval. */
type Place = { turnId?: string; seq?: string };
type Sending = Pick<Parameters<ChatTransport<UIMessage>["sendMessages"]>[0], "chatId" | "messages">;

const NO_FORM = "This chat cannot show a form. Ask in your reply instead.";

/** Give it to `useChat` as its `transport`, or call `sendMessages` in your own server's route. */
export class OmniloopTransport implements ChatTransport<UIMessage> {
  readonly resumeStreamIsReplay = true;
  readonly #omniloop: Omniloop;
  readonly #options: SessionOptions;

  /** `options` make each chat's session. Its key is `options.key`, or "chat:" and the chat's id. */
  constructor(omniloop: Omniloop, options: SessionOptions) {
    [this.#omniloop, this.#options] = [omniloop, options];
  }

  /** Sends the last message, or the answers that it has to approvals. The session has the rest. */
  async sendMessages({
    chatId,
    messages,
    abortSignal: signal,
  }: Sending & { abortSignal?: AbortSignal | undefined }): Promise<ReadableStream<UIMessageChunk>> {
    const [session, last] = [await this.#session(chatId), messages.at(-1)];
    if (last?.role === "user") {
      // Its user has gone on without an answer, and the new turn would wait behind that one.
      if (session.info.state === "SESSION_STATE_WAITING") await session.cancel();
      const text = last.parts.flatMap((part) => (part.type === "text" ? part.text : []));
      const images = await imagesIn(last);
      return uiMessageStream(await session.prompt(text.join("\n\n"), { images, signal }));
    }
    const { turnId, seq }: Place = Object(last?.metadata);
    if (!(last && turnId)) throw new TypeError("The last message must be the user's.");
    for (const { id, approved, reason } of answersIn(last)) {
      await session.respond(id, { decision: { allow: approved, message: reason ?? "" } });
    }
    const turn = await session.attach(turnId, { signal });
    signal?.addEventListener("abort", () => turn.cancel().catch(() => {}), { once: true });
    return uiMessageStream(turn, seq);
  }

  /** Streams the running turn from its start, or gives null if there is none. */
  async reconnectToStream(options: { chatId: string; abortSignal?: AbortSignal }) {
    const session = await this.#session(options.chatId);
    const { runningTurnId } = session.info;
    if (!runningTurnId) return null;
    return uiMessageStream(await session.attach(runningTurnId, { signal: options.abortSignal }));
  }

  #session(chatId: string): Promise<Session> {
    return this.#omniloop.createSession({ key: `chat:${chatId}`, ...this.#options });
  }
}

/** Give it to `useChat` as `sendAutomaticallyWhen`, so that each answer is sent at once. */
export function hasAnsweredApproval({ messages }: { messages: UIMessage[] }): boolean {
  const last = messages.at(-1);
  const { waitsFor } = Object(last?.metadata);
  return last !== undefined && answersIn(last).some(({ id }) => id === waitsFor);
}

/** Streams a turn as one message. As in the AI SDK, the stream ends where an approval waits. */
export function uiMessageStream(turn: Turn, afterSeq = "0"): ReadableStream<UIMessageChunk> {
  const chunks = chunksOf(turn, Number(afterSeq));
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel() {
      // Not awaited: it takes effect only once the next event has come.
      chunks.return().catch(() => {});
      return turn.close();
    },
  });
}

async function* chunksOf(turn: Turn, afterSeq: number): AsyncGenerator<UIMessageChunk, void> {
  const [translator, { session }] = [new UiChunks(), turn];
  const messageMetadata = { sessionId: session.id, turnId: turn.id, waitsFor: "" };
  yield { type: "start", messageId: turn.id, messageMetadata };
  for await (const event of turn) {
    const { seq, interactionRequested: asked } = event;
    const chunks = [...translator.of(event)];
    if (Number(seq) <= afterSeq) {
      Array.from(translator.closeBlocks());
      continue;
    }
    yield* chunks;
    if (asked?.questions) await session.respond(asked.id, { decision: { message: NO_FORM } });
    if (asked?.approval && (await session.isOpen(event))) {
      yield* translator.closeBlocks();
      const place = { seq, waitsFor: asked.id };
      yield { type: "finish", finishReason: "tool-calls", messageMetadata: place };
      return;
    }
  }
}

const answersIn = ({ parts }: UIMessage) =>
  parts.flatMap((part) =>
    part.type === "dynamic-tool" && part.state === "approval-responded" ? part.approval : [],
  );

function imagesIn({ parts }: UIMessage): Promise<Blob[]> {
  const files = parts.filter((part) => part.type === "file");
  // On a server, to fetch any other URL would let a user reach what the server can.
  if (files.some(({ url }) => !url.startsWith("data:image/"))) {
    throw new TypeError("A file must be an image, in a data URL.");
  }
  return Promise.all(files.map(async ({ url }) => (await fetch(url)).blob()));
}
