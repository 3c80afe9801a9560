// A session's events, folded into the items of a transcript. It draws nothing.
//
// A finished message replaces whatever streamed of it. So a log gives the same items whether it was
// read live or condensed.

/** @type {Record<string, string>} */
const BLOCK_KINDS = { BLOCK_TYPE_TEXT: "text", BLOCK_TYPE_REASONING: "reasoning" };

/**
 * @typedef {object} Turn
 * @property {string} id
 * @property {number} startedAt
 * @property {number} [endedAt]
 * @property {(Api["Usage"] | undefined)[]} usages
 * @property {Api["ContentBlock"][]} prompt
 * @property {Api["RouteSelected"]} [route]
 * @property {Api["TurnEnded"]} [ended]
 */
/**
 * Its other fields are the props of its kind's view in item.js. `version` grows when it changes.
 * @typedef {{ kind: string, key: string | number, version: number } & Record<string, any>} Item
 */

export class Log {
  /** @type {Item[]} */
  items = [];
  seq = 0;
  /** @type {Turn[]} */
  turns = [];
  /** @type {Api["Plan"] | undefined} */
  plan;
  /** @type {Api["Usage"] | undefined} Of the latest model call, unless it was compacted since. */
  contextUsage;
  /** It grows whenever the files may have changed. */
  writes = 0;
  /** @type {Map<string, Map<number, Item>>} */
  #streaming = new Map();
  /** @type {Map<string, Item>} */
  #tools = new Map();
  /** @type {Map<string, Item>} */
  #interactions = new Map();
  /** @type {Item[]} */
  #unreadSteers = [];
  #route = "";
  /** @type {Item | undefined} */
  #lastEnd;

  /** @param {Api["Event"]} event One of a kind that we do not know is skipped. */
  add(event) {
    this.seq = Number(event.seq);
    if (event.chunk) this.#chunk(event.chunk);
    else if (event.message) this.#message(event.message);
    else if (event.toolOutput) this.#output(event.toolOutput);
    else if (event.attemptDiscarded) this.#withdraw(event.attemptDiscarded.messageId);
    else if (event.turnStarted) this.#start(event);
    else if (event.turnEnded) this.#end(event.turnEnded, event.time);
    else if (event.routeSelected) this.#routed(event.routeSelected);
    else if (event.interactionRequested) this.#ask(event.interactionRequested);
    else if (event.interactionResolved) this.#resolve(event.interactionResolved);
    else if (event.plan) this.plan = event.plan;
    else if (event.notice) this.#notice(event.notice);
    else if (event.handedOff) this.#handOff(event.handedOff);
    else if (event.subagentStarted) this.#push("subagent", { subagent: event.subagentStarted });
  }

  /** The latest turn. */
  get turn() {
    return /** @type {Turn | undefined} */ (this.turns.at(-1));
  }

  get isRunning() {
    return Boolean(this.turn && !this.turn.ended);
  }

  get isWaitingForPerson() {
    return this.#interactions.size > 0;
  }

  /**
   * @returns {Api["Message"][]} The running turn's steers that its model may not have been sent.
   */
  get unreadSteers() {
    return this.#unreadSteers.map(({ message }) => message);
  }

  /** @param {string} kind */
  #push(kind, fields = {}) {
    /** @type {Item} */
    const item = { kind, key: this.seq, version: 0, ...fields };
    this.items.push(item);
    return item;
  }

  /** @param {Api["Event"]} event */
  #start({ turnId, time = "", turnStarted }) {
    this.turns.push({ id: turnId, startedAt: Date.parse(time), usages: [], prompt: [] });
    this.#tools.clear();
    change(this.#lastEnd, { isLast: false });
    if (turnStarted?.origin === "TURN_ORIGIN_ENGINE" && this.items.length) this.#push("woke");
  }

  /** @param {Api["TurnEnded"]} ended */
  #end(ended, time = "") {
    const [turn] = this.turns.slice(-1);
    Object.assign(turn, { endedAt: Date.parse(time), usages: [ended.usage], ended });
    this.writes++;
    const isUnread = ended.reason !== "TURN_END_REASON_COMPLETED";
    for (const steer of this.#unreadSteers.splice(0)) change(steer, { isUnread });
    const last = this.items.at(-1);
    const neverRan = !turn.route && last?.kind === "prompt" && last.message.content === turn.prompt;
    if (neverRan && ended.reason === "TURN_END_REASON_CANCELLED")
      change(last, { kind: "withdrawn" });
    else this.#lastEnd = this.#push("end", { turn, ended, isLast: true });
  }

  /** @param {Api["RouteSelected"]} route */
  #routed(route) {
    if (JSON.stringify(route) !== this.#route) this.#push("route", { route });
    this.#route = JSON.stringify(route);
    if (this.turn) this.turn.route = route;
  }

  /** @param {Api["Notice"]} notice */
  #notice(notice) {
    if (notice.kind === "compaction") this.contextUsage = undefined;
    if (notice.kind === "rewind") this.writes++;
    if (notice.kind !== "plan" || !this.plan) this.#push("notice", { notice });
  }

  /** @param {Api["HandedOff"]} mark */
  #handOff(mark) {
    this.contextUsage = this.plan = undefined; // They were the other engine's.
    change(this.#lastEnd, { isInherited: true });
    this.#push("handOff", { mark });
  }

  /** @param {Api["StreamChunk"]} chunk */
  #chunk({ messageId, index, blockStart, blockEnd, textDelta, reasoningDelta }) {
    const blocks = this.#streaming.get(messageId) ?? this.#beginReply(messageId);
    const [item, key] = [blocks.get(index), `${messageId}:${index}`];
    if (blockStart?.type === "BLOCK_TYPE_TOOL_CALL") {
      blocks.set(
        index,
        this.#pushTool({ id: blockStart.toolCallId, name: blockStart.toolName }, key),
      );
    } else if (blockStart && blockStart.type in BLOCK_KINDS) {
      blocks.set(
        index,
        this.#push(BLOCK_KINDS[blockStart.type], { key, text: "", isStreaming: true }),
      );
    } else if (item && (textDelta || reasoningDelta)) {
      change(item, { text: item.text + (textDelta ?? reasoningDelta) });
    } else if (blockEnd) {
      change(item, blockEnd.toolCall ? { call: blockEnd.toolCall } : { isStreaming: false });
    }
  }

  /**
   * A steer joins the first model call that begins after a reply or a tool has ended.
   * @param {string} messageId
   */
  #beginReply(messageId) {
    this.#unreadSteers = this.#unreadSteers.filter((steer) => !steer.isDue);
    /** @type {Map<number, Item>} */
    const blocks = new Map();
    this.#streaming.set(messageId, blocks);
    return blocks;
  }

  /** @param {string} messageId */
  #withdraw(messageId) {
    for (const item of this.#streaming.get(messageId)?.values() ?? []) {
      this.items.splice(this.items.lastIndexOf(item), 1);
    }
    this.#streaming.delete(messageId);
  }

  /** @param {Api["Message"]} message */
  #message(message) {
    if (message.role === "ROLE_USER") {
      const item = this.#push("prompt", { message });
      if (message.source?.kind === "steer") this.#unreadSteers.push(item);
      else if (this.turn && !this.turn.prompt.length) this.turn.prompt = message.content;
      return;
    }
    if (message.role === "ROLE_ASSISTANT") this.#reply(message);
    else this.#result(message);
    for (const steer of this.#unreadSteers) steer.isDue = true;
  }

  /** @param {Api["Message"]} message */
  #reply({ id, content, usage }) {
    if (!this.#streaming.has(id)) this.#beginReply(id);
    this.#withdraw(id);
    this.turn?.usages.push(usage);
    this.contextUsage = usage ?? this.contextUsage;
    content.forEach(({ text, reasoning, toolCall, image }, index) => {
      const key = `${id}:${index}`;
      if (toolCall) this.#pushTool(toolCall, key);
      else if (reasoning) this.#push("reasoning", { key, text: reasoning });
      else if (text) this.#push("text", { key, text });
      else if (image) this.#push("image", { key, image });
    });
  }

  /** @param {Api["Message"]} result */
  #result(result) {
    const item = this.#tools.get(result.toolCallId);
    change(item, { result, output: "" });
    if (!["TOOL_KIND_READ", "TOOL_KIND_SEARCH"].includes(item?.call.kind)) this.writes++;
  }

  /**
   * @param {{ id: string, name: string }} call
   * @param {string} key
   */
  #pushTool(call, key) {
    const { output = "", asking } = this.#tools.get(call.id) ?? /** @type {Partial<Item>} */ ({});
    const item = this.#push("tool", { key, call, output, asking });
    this.#tools.set(call.id, item);
    return item;
  }

  /** @param {Api["ToolOutput"]} output */
  #output({ toolCallId, text }) {
    const item = this.#tools.get(toolCallId);
    change(item, { output: item?.output + text });
  }

  /** @param {Api["Interaction"]} interaction */
  #ask(interaction) {
    this.#interactions.set(interaction.id, this.#push("interaction", { interaction }));
    change(this.#tools.get(interaction.toolCallId), { asking: "open" });
  }

  /** @param {Api["InteractionResolved"]} resolved */
  #resolve(resolved) {
    const item = this.#interactions.get(resolved.interactionId);
    const asking = resolved.response?.decision?.allow === false ? "refused" : undefined;
    change(item, { resolved });
    change(this.#tools.get(item?.interaction.toolCallId), { asking });
    this.#interactions.delete(resolved.interactionId);
  }
}

/**
 * @param {Item | undefined} item
 * @param {object} fields
 */
function change(item, fields) {
  if (item) Object.assign(item, fields).version++;
}
