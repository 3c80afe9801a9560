// Sends dsh's commands into the session's sandbox, and holds its other tools to the same rules.

import { isAbsolute } from "node:path";
import { LocalBashExecutor } from "@deepseek-ai/dsh-bash-local";
import LocalSandbox from "@deepseek-ai/dsh-sandbox-local";
import { runningCall } from "./running-call.mjs";

const SEARCHES = { glob: "read", grep: "search" };
const STOPPED = { reason: "The call was stopped.", is_final: true };

let conversationOf;

/** Asks the service about a call's file or URL. Resolves to `{reason, is_final}`, or to nothing. */
export async function objectionTo({ agent, signal }, subject) {
  const conversation = conversationOf(agent.id);
  if (conversation.settings.sandbox === "danger-full-access") return undefined;
  const answer = await conversation.ask("check", subject, signal);
  return answer ? answer.objection : STOPPED;
}

export function useSandbox(ctx, conversations) {
  conversationOf = (id) => conversations.get(id);
  const settingsOf = (policy) => conversationOf(policy?.sessionId ?? runningCall.getStore().agent.id).settings;

  const { confine } = LocalSandbox.prototype;
  LocalSandbox.prototype.confine = async function (command, policy, ...rest) {
    const confined = await confine.call(this, command, policy, ...rest);
    const { runner, sandbox } = settingsOf(policy);
    // A call that was approved for a wider mode gets dsh's own sandbox for that mode.
    if (runner.length && policy.mode === sandbox) return { ...confined, argv: [...runner, ...command] };
    return { ...confined, argv: ["/usr/bin/env", "-u", "SSH_AUTH_SOCK", ...confined.argv] };
  };

  const { spawnSpec } = LocalBashExecutor.prototype;
  LocalBashExecutor.prototype.spawnSpec = function (spec, argv, ...rest) {
    const { runner, env } = settingsOf(spec.sandboxPolicy);
    const own = argv[0] === runner[0] ? {} : env; // The service gives them to a confined command.
    return spawnSpec.call(this, { ...spec, env: { ...spec.env, ...own } }, argv, ...rest);
  };

  const check = async (call, next) => {
    const subject = await subjectOf(ctx, call);
    const objection = subject && (await objectionTo(call, subject));
    return objection ? { kind: "deny", reason: objection.reason } : next();
  };
  ctx.on("tools/pre-execute", check, { global: true });
}

/** These tools do not use dsh's file system, which `files.mjs` checks. */
async function subjectOf(ctx, { name, arguments: given, agent, signal }) {
  if (name === "web_fetch") return { url: String(given.url) };
  if (!Object.hasOwn(SEARCHES, name)) return undefined;
  const [cwd, path] = [await ctx.workingDirectory.ensure(agent, signal), String(given.path ?? ".")];
  return { path: isAbsolute(path) ? path : `${cwd}/${path}`, use: SEARCHES[name] };
}
