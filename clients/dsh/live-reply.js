// Streams one reply to dsh's listeners, and keeps the chunks for dsh's log.

import { AssistantStreamAccumulator } from "@deepseek-ai/dsh-llm";

export class LiveReply {
  #agent;
  #attemptId;
  #chunks = new AssistantStreamAccumulator();
  #count = 0;
  /** The text and reasoning so far, by the router's index. */
  #blocks = new Map();

  constructor(agent, position) {
    this.#agent = agent;
    this.#attemptId = `${agent.id}:${++agent.assistantAttemptCounter}`;
    this.#emit({ type: "start", ...position });
  }

  get stream() {
    return [...this.#chunks.snapshot()];
  }

  /** Takes a chunk of the router's. Tool calls come with the message, which says what they are. */
  add({ index: key, textDelta, reasoningDelta }) {
    const text = textDelta || reasoningDelta;
    if (!text) return;
    if (!this.#blocks.has(key)) {
      const block = { type: textDelta ? "text" : "reasoning", text: "" };
      this.push({ type: "block-start", index: this.#blocks.size, blockType: block.type });
      this.#blocks.set(key, { index: this.#blocks.size, block });
    }
    const { index, block } = this.#blocks.get(key);
    block.text += text;
    this.push({ type: `${block.type}-delta`, index, text });
  }

  /** Ends each block as the finished message has it, and streams those that have not come. */
  complete(content) {
    const begun = [...this.#blocks.values()];
    let count = begun.length;
    for (const block of content) {
      const at = begun.findIndex((it) => it.block.type === block.type);
      const index = at < 0 ? count++ : begun.splice(at, 1)[0].index;
      if (at < 0) {
        this.push({ type: "block-start", index, blockType: block.type });
        const { id, name, arguments: argumentsDelta, text } = block;
        const delta = block.type === "tool-call" ? { id, name, argumentsDelta } : { text };
        this.push({ type: `${block.type}-delta`, index, ...delta });
      }
      this.push({ type: "block-end", index, block });
    }
  }

  push(chunk) {
    const timed = this.#chunks.push({ time: Date.now(), chunk });
    this.#emit({ type: "chunk", index: this.#count++, ...timed });
  }

  /** Ends the stream with the event that now holds it, or with none. */
  end(event) {
    const committed = event && { kind: "committed", eventType: event.type, seq: event.seq };
    this.#emit({ type: "end", index: this.#count, outcome: committed ?? { kind: "abandoned" } });
  }

  #emit(fields) {
    const revision = ++this.#agent.assistantStreamRevision;
    const frame = { attemptId: this.#attemptId, revision, ...fields };
    this.#agent.dispatch.emit("agent/assistant-stream", { frame });
  }
}
