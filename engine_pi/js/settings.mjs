// Pi locks a settings file even to read it, which a sandbox forbids, and rewrites it on some
// commands. Here it reads the same files, with our overrides on top, and keeps changes in memory.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { useShell } from "./sandbox.mjs";

export function readJson(path) {
  const text = existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "";
  try {
    return text.trim() ? JSON.parse(text) : {};
  } catch {
    // The parser's own message quotes the file, which may hold keys.
    throw new Error(`${path} is not valid JSON`);
  }
}

/** Returns a function that gives the settings manager in use. */
export function useSettings(Pi, { settings: overrides, ...setup }) {
  let manager;
  Pi.SettingsManager.create = (cwd, agentDir = Pi.getAgentDir(), options = {}) => {
    const folders = { global: agentDir, project: join(cwd, Pi.CONFIG_DIR_NAME) };
    const changed = {};
    const withLock = (scope, update) => {
      const saved = () => readJson(join(folders[scope], "settings.json"));
      changed[scope] =
        update(changed[scope] ?? JSON.stringify({ ...saved(), ...overrides })) ?? changed[scope];
    };
    manager = Pi.SettingsManager.fromStorage({ withLock }, options);
    // A file that does not parse is ignored, with a warning. The overrides must still hold.
    manager.applyOverrides(overrides);
    useShell(Pi, manager, setup);
    return manager;
  };
  return () => manager;
}
