// The plugin's settings. They are in dsh's home, because dsh's own loop must work with no router.

import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const OWN_LOOP = "in-process";

export class Settings {
  #path;

  constructor(home) {
    this.#path = join(home, "omniloop.json");
  }

  /** Reads the file afresh, so that a change by hand or by another profile holds at once. */
  get() {
    const { engine, showInComposer } = readJson(this.#path) ?? {};
    const named = String(engine ?? "");
    return { engine: named.trim() || OWN_LOOP, showInComposer: showInComposer !== false };
  }

  update(changes) {
    const draft = `${this.#path}.${process.pid}`;
    writeFileSync(draft, `${JSON.stringify({ ...this.get(), ...changes }, null, 2)}\n`);
    renameSync(draft, this.#path);
  }
}

/** Returns a file's value, or nothing if the file is missing or empty. */
export function readJson(path) {
  try {
    const text = readFileSync(path, "utf8").trim();
    return text ? JSON.parse(text) : undefined;
  } catch (error) {
    if (error.code === "ENOENT") return undefined;
    throw new Error(`Cannot read ${path}: ${error.message}`);
  }
}
