// Holds Pi's tools to the session's sandbox, and lets the model ask to leave it. The service asks
// the person, and runs an approved call itself: see outside.mjs.
import { object } from "./asking.mjs";
import { loadModule } from "./pi.mjs";
import { askService } from "./service.mjs";

const USES = { read: "read", ls: "read", find: "read", grep: "search", write: "write", edit: "write" };
const ESCALATION = {
  sandbox_permissions: {
    type: "string",
    enum: ["danger-full-access"],
    description: "Asks the user to run this outside the sandbox, which forbids most writes.",
  },
  justification: { type: "string", description: "Why it must run outside the sandbox." },
};

/** Makes Pi start its commands through the service's script, and with the session's variables. */
export function useShell(Pi, manager, { shellScript, exports }) {
  const [shellPath, prefix] = [manager.getShellPath(), manager.getShellCommandPrefix()];
  if (shellScript) {
    process.env.OMNILOOP_SHELL = Pi.getShellConfig(shellPath).shell;
    manager.getShellPath = () => shellScript;
  } else if (exports) {
    // In the command's own text, the values would show in every list of processes.
    process.env.OMNILOOP_EXPORTS = exports;
    manager.getShellCommandPrefix = () =>
      `eval "$OMNILOOP_EXPORTS"; unset OMNILOOP_EXPORTS\n${prefix ?? ""}`;
  }
}

export function addSandbox(Pi, pi, folder, settings, takesApprovals) {
  async function check(ctx, tool, input) {
    const { resolveReadPath, resolveToCwd } = await loadModule(folder, "core/tools/path-utils.js");
    const path = (tool === "read" ? resolveReadPath : resolveToCwd)(input.path || ".", ctx.cwd);
    const answer = await askService(ctx, { type: "file", path, use: USES[tool] });
    if (answer.isError) throw new Error(answer.content[0].text);
    return { path, ...answer };
  }
  const leave = (ctx, callId, tool, input, about) =>
    askService(ctx, { type: "approval", callId, tool, input, ...about });

  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    if (!Object.hasOwn(USES, toolName)) return;
    const { reason, is_final } = await check(ctx, toolName, input);
    if (reason && (is_final || !takesApprovals)) throw new Error(`Refused. ${reason}`);
  });
  if (!takesApprovals) return;

  for (const create of [Pi.createWriteToolDefinition, Pi.createEditToolDefinition]) {
    const tool = create(process.cwd());
    pi.registerTool({
      ...tool,
      async execute(callId, input, signal, onUpdate, ctx) {
        const objection = await check(ctx, tool.name, input);
        if (objection.reason) return leave(ctx, callId, tool.name, input, objection);
        return tool.execute(callId, input, signal, onUpdate, ctx);
      },
    });
  }

  const bash = Pi.createBashToolDefinition(process.cwd());
  pi.registerTool({
    ...bash,
    parameters: object({ ...bash.parameters.properties, ...ESCALATION }, "command"),
    execute(callId, { sandbox_permissions, justification, ...input }, signal, onUpdate, ctx) {
      if (sandbox_permissions) {
        return leave(ctx, callId, "bash", input, { reason: justification ?? "" });
      }
      const confined = Pi.createBashToolDefinition(ctx.cwd, {
        shellPath: settings().getShellPath(),
        commandPrefix: settings().getShellCommandPrefix(),
      });
      return confined.execute(callId, input, signal, onUpdate, ctx);
    },
  });
}
