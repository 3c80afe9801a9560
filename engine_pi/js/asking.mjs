// Pi asks nobody for anything. This gives it a tool for questions.
import { askService } from "./service.mjs";

export const object = (properties, ...required) => ({ type: "object", properties, required });
const text = { type: "string" };
const choice = object({ label: text, description: text }, "label");
const question = object(
  { question: text, options: { type: "array", items: choice }, multiple: { type: "boolean" } },
  "question",
);

export function addQuestions(pi) {
  pi.registerTool({
    name: "ask_user",
    label: "Ask the user",
    description: "Ask the user one or more questions, and wait for the answers.",
    parameters: object({ questions: { type: "array", items: question, minItems: 1 } }, "questions"),
    execute: (callId, { questions }, _signal, _onUpdate, ctx) =>
      askService(ctx, { type: "questions", callId, questions }),
  });
}
