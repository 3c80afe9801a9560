// A session's commands and skills, or those that a new session would have.

import { call } from "../api.js";
import { absoluteFolder } from "./choices.js";

const COMMAND = /^\s*\/([\w:.-]+)(?:\s+(.*))?$/s;

/**
 * Its name and what follows it, if the text has the form of a command. A path does not.
 * @param {string} text
 */
export function commandIn(text) {
  const [, name, argument = ""] = COMMAND.exec(text) ?? [];
  return name ? { name, argument: argument.trim() } : undefined;
}

/** @param {string} sessionId */
export const commandsOf = async (sessionId) => (await call("ListCommands", { sessionId })).commands;

/** @param {Choices} choices */
export async function previewCommands(choices) {
  const { engine, model, permissions } = choices;
  const cwd = await absoluteFolder(choices);
  return (await call("PreviewCommands", { engine, cwd, model, permissions })).commands;
}
