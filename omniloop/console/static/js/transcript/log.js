// A session's events, folded into the items of a transcript. It draws nothing.
//
// A finished message replaces whatever streamed of it. So a log gives the same items whether it was
// read live or condensed.

const BLOCK_KINDS = { BLOCK_TYPE_TEXT: "text", BLOCK_TYPE_REASONING: "reasoning" };

export class Log {
  /** Each has a `kind`, a `key`, and a `version` that grows when it changes. */
  items = [];
  seq = 0;
  /** The latest turn: `id`, `startedAt`, `usages`, and `endedAt` once it is over. */
  turn = null;
  #streaming = new Map();
  #tools = new Map();
  #interactions = new Map();
  #route = "";

  /** Takes the next event. One of a kind that we do not know is skipped. */
  add(event) {
    this.seq = Number(event.seq);
    if (event.chunk) this.#chunk(event.chunk);
    else if (event.message) this.#message(event.message);
    else if (event.tool_output) this.#output(event.tool_output);
    else if (event.attempt_discarded) this.#withdraw(event.attempt_discarded.message_id);
    else if (event.turn_started) this.#start(event);
    else if (event.turn_ended) this.#end(event);
    else if (event.route_selected) this.#routed(event.route_selected);
    else if (event.interaction_requested) this.#ask(event.interaction_requested);
    else if (event.interaction_resolved) this.#resolve(event.interaction_resolved);
    else if (event.notice) this.#push("notice", { notice: event.notice });
    else if (event.handed_off) this.#push("handOff", { mark: event.handed_off });
    else if (event.subagent_started) this.#push("subagent", { subagent: event.subagent_started });
  }

  get isWaitingForPerson() {
    return this.#interactions.size > 0;
  }

  #push(kind, fields) {
    const item = { kind, key: this.seq, version: 0, ...fields };
    this.items.push(item);
    return item;
  }

  #start({ turn_id, time, turn_started }) {
    this.turn = { id: turn_id, startedAt: Date.parse(time), usages: [] };
    this.#tools.clear();
    if (turn_started.origin === "TURN_ORIGIN_ENGINE" && this.items.length) this.#push("woke");
  }

  #end({ time, turn_ended }) {
    Object.assign(this.turn, { endedAt: Date.parse(time), usages: [turn_ended.usage] });
    this.#push("end", { turn: this.turn, ended: turn_ended });
  }

  #routed(route) {
    if (JSON.stringify(route) !== this.#route) this.#push("route", { route });
    this.#route = JSON.stringify(route);
  }

  #chunk({ message_id, index = 0, block_start, block_end, text_delta, reasoning_delta }) {
    if (!this.#streaming.has(message_id)) this.#streaming.set(message_id, new Map());
    const blocks = this.#streaming.get(message_id);
    const item = blocks.get(index);
    if (block_start?.type === "BLOCK_TYPE_TOOL_CALL") {
      const call = { id: block_start.tool_call_id, name: block_start.tool_name };
      blocks.set(index, this.#pushTool(call, `${message_id}:${index}`));
    } else if (block_start && block_start.type in BLOCK_KINDS) {
      const fields = { key: `${message_id}:${index}`, text: "", isStreaming: true };
      blocks.set(index, this.#push(BLOCK_KINDS[block_start.type], fields));
    } else if (item && (text_delta || reasoning_delta)) {
      change(item, { text: item.text + (text_delta ?? reasoning_delta) });
    } else if (item && block_end) {
      change(item, block_end.tool_call ? { call: block_end.tool_call } : { isStreaming: false });
    }
  }

  #withdraw(messageId) {
    for (const item of this.#streaming.get(messageId)?.values() ?? []) {
      this.items.splice(this.items.lastIndexOf(item), 1);
    }
    this.#streaming.delete(messageId);
  }

  #message(message) {
    if (message.role === "ROLE_USER") this.#push("prompt", { message });
    else if (message.role === "ROLE_ASSISTANT") this.#reply(message);
    else if (this.#tools.has(message.tool_call_id)) {
      change(this.#tools.get(message.tool_call_id), { result: message, output: "" });
    }
  }

  #reply({ id, content = [], usage }) {
    this.#withdraw(id);
    this.turn.usages.push(usage);
    content.forEach(({ text, reasoning, tool_call, image }, index) => {
      const key = `${id}:${index}`;
      if (tool_call) this.#pushTool(tool_call, key);
      else if (reasoning) this.#push("reasoning", { key, text: reasoning });
      else if (text) this.#push("text", { key, text });
      else if (image) this.#push("image", { key, image });
    });
  }

  #pushTool(call, key) {
    const item = this.#push("tool", { key, call, output: this.#tools.get(call.id)?.output ?? "" });
    this.#tools.set(call.id, item);
    return item;
  }

  #output({ tool_call_id, text = "" }) {
    const item = this.#tools.get(tool_call_id);
    if (item) change(item, { output: item.output + text });
  }

  #ask(interaction) {
    this.#interactions.set(interaction.id, this.#push("interaction", { interaction }));
  }

  #resolve(resolved) {
    change(this.#interactions.get(resolved.interaction_id), { resolved });
    this.#interactions.delete(resolved.interaction_id);
  }
}

function change(item, fields) {
  Object.assign(item, fields).version++;
}
