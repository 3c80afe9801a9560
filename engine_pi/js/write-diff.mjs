// Pi's edit tool says what it changed. Its write tool does not.
import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";

const MAX_DIFFED_BYTES = 2 << 20;

/** Call before the write. Returns a function that gives the diff, if there can be one. */
export function beforeWrite(Pi, cwd, { path, content }) {
  const file = resolve(cwd, path.replace(/^@/, "").replace(/^~(?=\/)/, homedir));
  if (!existsSync(file)) {
    return () => Pi.generateUnifiedPatch(path, "", content).replace(/^.*/, "--- /dev/null");
  }
  try {
    const stats = statSync(file);
    if (!stats.isFile() || stats.size > MAX_DIFFED_BYTES) return undefined;
    const before = readFileSync(file, "utf-8");
    return () => Pi.generateUnifiedPatch(path, before, content);
  } catch {
    // A hook that throws would block the call.
    return undefined;
  }
}
