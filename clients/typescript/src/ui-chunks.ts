// Translates a turn's events into the chunks of the AI SDK's message stream.

import type { UIMessageChunk } from "ai";
import type { Approval, Event, Message, ToolCall, TurnEnded } from "./schema.js";
import { textOf } from "./turn.js";

const ON_THE_SERVER = { dynamic: true, providerExecuted: true };

/** Give it every event of one turn. It remembers what it has shown, also if you drop that. */
export class UiChunks {
  readonly #begun = new Set<string>();
  readonly #calls = new Set<string>();
  readonly #refused = new Set<string>();
  /** The call of each approval, and whether it was made up since the log has no such call. */
  readonly #approvals = new Map<string, { toolCallId: string; isMadeUp: boolean }>();
  readonly #openBlocks = new Map<string, "text" | "reasoning">();

  *of(event: Event): Generator<UIMessageChunk> {
    const { chunk, message, interactionRequested: asked, interactionResolved: resolved } = event;
    if (chunk) {
      const id = `${chunk.messageId}/${chunk.index}`;
      yield* this.#beginStep(chunk.messageId);
      if (chunk.textDelta) yield* this.#delta("text", id, chunk.textDelta);
      if (chunk.reasoningDelta) yield* this.#delta("reasoning", id, chunk.reasoningDelta);
      if (chunk.blockEnd?.toolCall) yield* this.#call(chunk.blockEnd.toolCall);
    }
    if (message?.role === "ROLE_ASSISTANT") yield* this.#reply(message);
    if (message?.role === "ROLE_TOOL") yield* this.#result(message);
    if (event.attemptDiscarded) {
      this.#openBlocks.clear();
      yield { type: "reset-step" };
    }
    if (asked?.approval) yield* this.#request(asked.id, asked.toolCallId, asked.approval);
    if (resolved) yield* this.#decision(resolved.interactionId, resolved.response?.decision?.allow);
    if (event.plan) yield { type: "data-plan", id: event.turnId, data: event.plan };
    if (event.notice) yield { type: "data-notice", data: event.notice, transient: true };
    if (event.turnEnded) yield endOf(event.turnEnded);
  }

  /** Ends the open blocks. A later delta begins another. */
  *closeBlocks(): Generator<UIMessageChunk> {
    for (const [id, kind] of this.#openBlocks) yield { type: `${kind}-end`, id };
    this.#openBlocks.clear();
  }

  *#beginStep(messageId: string): Generator<UIMessageChunk> {
    if (!this.#begun.has(messageId)) yield { type: "start-step" };
    this.#begun.add(messageId);
  }

  *#delta(kind: "text" | "reasoning", id: string, delta: string): Generator<UIMessageChunk> {
    if (!this.#openBlocks.has(id)) yield { type: `${kind}-start`, id };
    this.#openBlocks.set(id, kind);
    yield { type: `${kind}-delta`, id, delta };
  }

  *#reply(message: Message): Generator<UIMessageChunk> {
    const isWhole = !this.#begun.has(message.id);
    yield* this.#beginStep(message.id);
    if (isWhole && textOf(message)) yield* this.#delta("text", message.id, textOf(message));
    for (const { toolCall } of message.content) if (toolCall) yield* this.#call(toolCall);
    yield* this.closeBlocks();
    yield { type: "finish-step" };
  }

  *#call(call: Pick<ToolCall, "id" | "name" | "title" | "arguments">): Generator<UIMessageChunk> {
    if (this.#calls.has(call.id)) return;
    this.#calls.add(call.id);
    const fields = { toolCallId: call.id, toolName: call.name, title: call.title };
    yield {
      type: "tool-input-available",
      ...fields,
      input: inputOf(call.arguments),
      ...ON_THE_SERVER,
    };
  }

  *#result(message: Message): Generator<UIMessageChunk> {
    const { toolCallId, isError, content } = message;
    const text = [textOf(message), ...content.map(({ diff }) => diff?.unifiedDiff)];
    const output = text.filter(Boolean).join("\n");
    if (!this.#calls.has(toolCallId)) return;
    if (!isError) yield { type: "tool-output-available", toolCallId, output, ...ON_THE_SERVER };
    else if (this.#refused.has(toolCallId)) yield { type: "tool-output-denied", toolCallId };
    else yield { type: "tool-output-error", toolCallId, errorText: output, ...ON_THE_SERVER };
  }

  *#request(approvalId: string, callId: string, approval: Approval): Generator<UIMessageChunk> {
    const isMadeUp = !this.#calls.has(callId);
    const toolCallId = isMadeUp ? approvalId : callId;
    this.#approvals.set(approvalId, { toolCallId, isMadeUp });
    yield* this.#call({ ...approval, id: toolCallId, name: approval.toolName });
    yield { type: "tool-approval-request", approvalId, toolCallId, approvalDescriptor: approval };
  }

  *#decision(approvalId: string, approved = false): Generator<UIMessageChunk> {
    const { toolCallId, isMadeUp } = this.#approvals.get(approvalId) ?? {};
    if (!toolCallId) return;
    if (!approved) this.#refused.add(toolCallId);
    yield { type: "tool-approval-response", approvalId, approved };
    if (isMadeUp && approved) {
      yield { type: "tool-output-available", toolCallId, output: "Allowed.", ...ON_THE_SERVER };
    } else if (isMadeUp) yield { type: "tool-output-denied", toolCallId };
  }
}

function inputOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text; // A model may write bad JSON, and a very long call is cut.
  }
}

function endOf({ reason, failure, usage }: TurnEnded): UIMessageChunk {
  if (failure) return { type: "error", errorText: failure.message };
  if (reason === "TURN_END_REASON_CANCELLED") return { type: "abort" };
  const finishReason = reason === "TURN_END_REASON_COMPLETED" ? "stop" : "length";
  return { type: "finish", finishReason, messageMetadata: { usage } };
}
