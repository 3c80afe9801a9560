// The commands that the console carries out itself, since they are about omniloop's own record.

import { showChanges } from "../changes/scope.js";
import { t } from "../language.js";
import { can, modelsOf, OWN_LOGIN } from "../state/catalogue.js";
import { go } from "../state/page.js";
import { MODEL_PICKER } from "./pickers.js";

/** @typedef {Api["Command"] & { run: (argument: string) => void }} OwnCommand */

/**
 * @param {string} name
 * @param {string} argumentHint
 * @param {string} description
 * @param {OwnCommand["run"]} run
 */
const command = (name, argumentHint, description, run) => ({
  name,
  argumentHint,
  description,
  run,
  scope: "builtin",
  isSkill: false,
});

/**
 * @param {string} engine
 * @param {string} typed
 */
function modelNamed(engine, typed) {
  const ids = [...modelsOf(engine).map(({ id }) => id), OWN_LOGIN];
  const fitting = ids.filter((id) => id.toLowerCase().includes(typed.toLowerCase()));
  if (fitting.length === 1) return fitting[0];
  if (typed.includes("/")) return typed; // A route may take models that it does not list.
  throw new Error(t("Name one of these models: {models}", { models: ids.join(", ") }));
}

/**
 * @param {Options} options
 * @param {OnChange} onChange
 * @param {Session} [session]
 * @returns {OwnCommand[]}
 */
export function ownCommands({ engine }, onChange, session) {
  const commands = [
    command("model", t("[model]"), t("Change the model"), (typed) => {
      if (typed) onChange({ model: modelNamed(engine, typed) });
      else setTimeout(() => document.getElementById(MODEL_PICKER)?.click());
    }),
    command("rename", t("title"), t("Rename this session"), (title) => {
      if (!title) throw new Error(t("Type the new title after /rename."));
      onChange({ title });
    }),
  ];
  if (!session) return commands;
  const clear = command("clear", "", t("Start a new session in this workspace"), () =>
    go("new", session.id),
  );
  const diff = command("diff", "", t("Show what this session has changed"), () =>
    showChanges(session.id),
  );
  return [...commands, clear, ...(can(engine, "workspace") ? [diff] : [])];
}
