// Passes what dsh's agents do, and what they ask, to the conversation that each belongs to.

import { setSandboxMode } from "@deepseek-ai/dsh-sandbox-policy";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { withDistinctCallIds } from "./call-ids.mjs";
import { runningCall, writtenBy } from "./running-call.mjs";
import { addTools } from "./tools.mjs";

// These repeat the prompt, the system prompt or the tool list, which are large.
const ECHOES = new Set(["agent/inbox/spliced", "request/header", "system/message"]);

export function listen(ctx, conversations) {
  const on = (event, listener) => ctx.on(event, listener, { global: true });
  const send = (id, method, params) => {
    const conversation = conversations.get(id);
    conversation?.send(method, id === conversation.id ? params : { subagent: id, ...params });
  };
  forwardOutput(on, send);
  forwardToolDetails(ctx, on, send, conversations);
  forwardJobs(ctx, on, send, conversations);
  forwardAsks(on, conversations);
  followAgents(ctx, on, send, conversations);
  holdToRoute(ctx, on, conversations);
  on("llm/stream", (_, next) => withDistinctCallIds(next()));
}

function forwardOutput(on, send) {
  on("agent/assistant-stream", ({ agent, frame }) => {
    if (frame.type === "chunk") send(agent.id, "chunk", { chunk: frame.chunk });
  });
  on("session/event", (session, { type, data }) => {
    if (ECHOES.has(type) || (type === "user/message" && data.source.form !== "notice")) return;
    // `stream` holds the chunks once more, and `meta` is for dsh's own user interface.
    send(session.id, "event", { type, data: { ...data, stream: undefined, meta: undefined } });
  });
}

/** dsh's log has only references to images, diffs with no line numbers, and exit codes in prose. */
function forwardToolDetails(ctx, on, send, conversations) {
  on("tools/execute", async (call, next) => {
    const result = await runningCall.run(call, next);
    const { callId, name, agent } = call;
    if (!result.isError && (name === "write" || name === "edit")) {
      const diff = diffOf(result.value);
      if (diff) send(agent.id, "change", { callId, path: result.value.path, diff });
    }
    if (name === "bash" && result.value?.kind === "foreground" && result.value.exitCode !== 0) {
      send(agent.id, "failed", { callId });
    }
    for (const { attachment } of result.content.filter(({ type }) => type === "image")) {
      const { data } = await ctx.attachments.readImage(attachment);
      const { mediaType } = attachment;
      send(agent.id, "image", { callId, mediaType, data: Buffer.from(data).toString("base64") });
    }
    return result;
  });
  on("tools/result", ({ agent }, { content }) => {
    for (const { type, attachment } of content) {
      if (type === "image") conversations.get(agent?.id)?.imageStored(attachment);
    }
  });
}

function diffOf({ path, operation, before, after }) {
  // dsh does not read a binary or a huge file that it overwrites.
  if (before === null && operation !== "create") return undefined;
  const options = { context: 3, headerOptions: FILE_HEADERS_ONLY };
  const from = before === null ? "/dev/null" : path;
  return createTwoFilesPatch(from, path, before ?? "", after, undefined, undefined, options);
}

/** Every shell command is a job. Its output is live for as long as its call waits for it. */
function forwardJobs(ctx, on, send, conversations) {
  const followed = new Map();
  ctx.shellEnv.register({
    name: "omniloop",
    variables: { DSH_OMNILOOP_TURN: { description: "The turn that started this shell." } },
    resolve: ({ agent }) => ({ DSH_OMNILOOP_TURN: conversations.get(agent.id).markOf(agent.id) }),
  });
  on("session/event", (session, { type, data }) => {
    if (type === "job/registered" && data.toolCall) {
      followed.set(data.jobId, { owner: session.id, callId: data.toolCall.callId, offset: 0 });
      conversations.get(session.id)?.jobStarted(data.jobId);
    }
  });
  on("tools/result", ({ agent, callId }) => {
    for (const [id, job] of followed) {
      if (job.owner === agent?.id && job.callId === callId) followed.delete(id);
    }
  });
  ctx.jobs.events.subscribe({ owners: "all" }, ({ type, id }) => {
    const job = type === "output" && followed.get(id);
    if (!job) return;
    const { chunks, next } = ctx.jobs.readAt(id, job.offset, job.owner);
    job.offset = next;
    const text = chunks.map((chunk) => chunk.text).join("");
    if (text) send(job.owner, "output", { callId: job.callId, text });
  });
}

function forwardAsks(on, conversations) {
  // dsh's approvals have no room for the words of a refusal, so the call's result gets them.
  const refusals = new WeakMap();
  on("tools/execute", async (call, next) => {
    const result = await next();
    if (!result.isError || !refusals.has(call)) return result;
    const text = `\nThe user says: ${refusals.get(call)}`;
    return { ...result, content: [...result.content, { type: "text", text }] };
  });
  on("approval/request", async ({ agent, toolName, callId, reason, signal }) => {
    const call = runningCall.getStore();
    const request = { callId, toolName, reason, arguments: call?.arguments, path: writtenBy.get(call) };
    const answer = await conversations.get(agent.id).ask("approval", request, signal);
    if (call && answer?.message) refusals.set(call, answer.message);
    return answer?.allow ? "allowed-once" : "rejected";
  });
  on("user-questions/request", async ({ agent, questions, signal }) => {
    const conversation = conversations.get(agent.id);
    if (!conversation.settings.ask) throw new Error("Nobody can answer questions in this session.");
    const request = { callId: runningCall.getStore()?.callId, questions };
    const answer = await conversation.ask("questions", request, signal);
    if (!answer?.answers) throw new Error(answer?.message || "The user declined to answer.");
    return answer;
  });
}

function followAgents(ctx, on, send, conversations) {
  on("agent/status", ({ agent }) => conversations.get(agent.id)?.settle());
  on("agent/pre-step", async ({ agent, signal }, next) => {
    const conversation = conversations.get(agent.id);
    if (conversation?.isMetered && !conversation.cancelling) {
      await conversation.ask("step", { caller: conversation.subagentId(agent.id) }, signal);
    }
    return conversation?.cancelling ? { kind: "reject" } : next();
  });
  on("agent/created", ({ agent }) => {
    const { origin, parentSession: parent } = agent.session.header;
    const conversation = origin === "subagent" && conversations.get(parent);
    if (!conversation) return;
    conversations.set(agent.id, conversation);
    conversation.subagentStarted(agent.id, parent);
    // One that is resumed remembers the mode of its first run, which may since have been narrowed.
    setSandboxMode(agent.session, conversation.settings.sandbox);
    addTools(ctx, agent.ctx, conversation);
    const call = runningCall.getStore();
    send(agent.id, "subagent", { parent, callId: call?.callId, arguments: call?.arguments });
  });
  on("agent/disposed", ({ agent }) => {
    const conversation = conversations.get(agent.id);
    if (!conversation?.subagentId(agent.id)) return;
    send(agent.id, "disposed");
    conversation.subagentEnded(agent.id);
    conversations.delete(agent.id);
  });
}

/** dsh falls back on the model and the effort in a session's log, which may be out of date. */
function holdToRoute(ctx, on, conversations) {
  on("agent/request", async ({ agent }, next) => {
    const { provider, model, reasoningEffort, ...rest } = await next();
    return { ...rest, ...conversations.get(agent.id).model };
  });
  on("llm/stream", (request, next) => {
    const chosen = conversations.get(request.sessionId)?.model;
    const stale = chosen && (chosen.provider !== request.provider || chosen.model !== request.model);
    return stale ? ctx.llm.stream({ ...request, ...chosen }) : next();
  });
}
