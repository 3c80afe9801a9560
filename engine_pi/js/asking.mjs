// Pi asks nobody for anything. This gives it questions, and a way to ask to leave the sandbox.
// The service asks the person, and runs an approved call itself: see outside.mjs.
import { askService } from "./service.mjs";

const DENIED = /\b(EROFS|EACCES|EPERM)\b/;

const ESCALATION = {
  sandbox_permissions: {
    type: "string",
    enum: ["danger-full-access"],
    description: "Asks the user to run this outside the sandbox, which forbids most writes.",
  },
  justification: { type: "string", description: "Why it must run outside the sandbox." },
};

const object = (properties, ...required) => ({ type: "object", properties, required });
const text = { type: "string" };
const choice = object({ label: text, description: text }, "label");
const question = object(
  { question: text, options: { type: "array", items: choice }, multiple: { type: "boolean" } },
  "question",
);

function addApprovals(Pi, pi) {
  const leave = (ctx, callId, tool, input, reason) =>
    askService(ctx, { type: "approval", callId, tool, input, reason });

  pi.on("tool_result", ({ toolName, toolCallId, input, content, isError }, ctx) => {
    if (isError && ["write", "edit"].includes(toolName) && DENIED.test(content[0]?.text)) {
      return leave(ctx, toolCallId, toolName, input, "The sandbox forbids writing to this file.");
    }
  });

  const bash = Pi.createBashToolDefinition(process.cwd());
  pi.registerTool({
    ...bash,
    parameters: object({ ...bash.parameters.properties, ...ESCALATION }, "command"),
    execute(callId, { sandbox_permissions, justification, ...input }, signal, onUpdate, ctx) {
      if (sandbox_permissions) return leave(ctx, callId, "bash", input, justification ?? "");
      const { shellPath, shellCommandPrefix: commandPrefix } = pi.getSettings();
      const confined = Pi.createBashToolDefinition(ctx.cwd, { shellPath, commandPrefix });
      return confined.execute(callId, input, signal, onUpdate, ctx);
    },
  });
}

export function addAsking(Pi, pi, confined) {
  pi.registerTool({
    name: "ask_user",
    label: "Ask the user",
    description: "Ask the user one or more questions, and wait for the answers.",
    parameters: object({ questions: { type: "array", items: question, minItems: 1 } }, "questions"),
    execute: (callId, { questions }, _signal, _onUpdate, ctx) =>
      askService(ctx, { type: "questions", callId, questions }),
  });
  if (confined) addApprovals(Pi, pi);
}
