// The service talks to this dsh plugin by JSON-RPC on stdio. It takes the place of dsh's own SDK
// server, which has no live chunks, cancel, steer, fork or approvals.

import { randomUUID } from "node:crypto";
import { isImageAdmissionError } from "@deepseek-ai/dsh-attachment";
import { buildForkSeed } from "@deepseek-ai/dsh-session";
import { JsonRpcLineTransport } from "@deepseek-ai/dsh-sdk-protocol";
import "./addon.mjs";
import { Conversation } from "./conversation.mjs";
import { listen } from "./listeners.mjs";
import { Routes } from "./routes.mjs";
import { runningCall } from "./running-call.mjs";
import { useSandbox } from "./sandbox.mjs";
import "./skills.mjs";
import { notify } from "./wire.mjs";

const STATE_LOST = ["SessionPersistenceNotFoundError", "SessionPersistenceCorruptionError"];

export const name = "omniloop";
export const inject = [
  "agents", "attachments", "commands", "jobs", "llm",
  "sessionPersistence", "sessions", "shellEnv", "skills", "subagents", "subprocess", "tools",
  "workingDirectory",
];

export function apply(ctx) {
  delete process.env.PKG_NATIVE_CACHE_PATH; // dsh has read it, and commands must not inherit it.
  const transport = new JsonRpcLineTransport(process.stdin, process.stdout);
  // This finds a conversation by the id of its own agent, or of any of its live subagents.
  const conversations = new Map();
  const routes = new Routes(ctx, conversations);
  listen(ctx, conversations);
  useSandbox(ctx, conversations);
  // A command's long output goes to the session's folder. dsh would leave it in /tmp for good.
  Object.defineProperty(ctx.subprocess.internals, "spillDir", {
    enumerable: true,
    get: () => conversations.get(runningCall.getStore()?.agent.id)?.settings.folder,
  });

  const methods = {
    hello: () => ctx.get("loader").await().then(() => null),

    async open({ session, settings }) {
      const send = (method, params) => notify(method, { session, ...params });
      const conversation = new Conversation(ctx, session, settings, routes.select(settings), send);
      conversations.set(session, conversation);
      await conversation.open();
    },

    async close({ session }) {
      const conversation = conversations.get(session);
      await conversation?.close().finally(() => {
        for (const [id, owner] of conversations) if (owner === conversation) conversations.delete(id);
      });
    },

    async fork({ session, checkpoint, cwd }) {
      const source = await ctx.sessionPersistence.open(session, "read");
      const { events } = await source.read(0).finally(() => source.close());
      checkpoint ??= events.length - 1;
      if (checkpoint >= events.length) return { lost: "its log ends before that turn" };
      const copy = await ctx.agents.create({
        sessionId: randomUUID(),
        seed: buildForkSeed(events, checkpoint),
        inheritedEventCount: checkpoint + 1,
        meta: { cwd, parentSession: session, isSeeded: true },
      });
      // The log names the folder in which tools run, and that is in the old workspace.
      if (source.header.cwd !== cwd) copy.agent.session.append("working-directory/change", { cwd });
      await ctx.sessions.flush(copy.agent.session).finally(copy.dispose);
      return { session: copy.agent.id };
    },

    /** A session's workspace cannot change. So one that has moved goes on as a copy of itself. */
    async follow({ session, cwd }) {
      const source = await ctx.sessionPersistence.open(session, "read");
      await source.close();
      return source.header.cwd === cwd ? { session } : methods.fork({ session, cwd });
    },

    prompt: (params) => conversations.get(params.session).prompt(params),
    steer: (params) => conversations.get(params.session).steer(params),
    answer: (params) => conversations.get(params.session).answer(params),
    cancel: (params) => conversations.get(params.session).cancel(),
    inspect: (params) => conversations.get(params.session).inspect(),
  };

  transport.onRequest(async (method, params) => {
    try {
      return (await methods[method](params)) ?? {};
    } catch (error) {
      if (STATE_LOST.includes(error.name)) return { lost: error.message };
      if (isImageAdmissionError(error)) return { invalid: error.message };
      throw error;
    }
  });
  ctx.effect(() => {
    transport.start();
    return () => transport.close();
  });
}
