// Makes up for two gaps in Pi's file tools. Its edit tool destroys every byte that is not UTF-8,
// even far from the edit, and its write tool does not say what it changed.
import { isUtf8 } from "node:buffer";
import { readFile, stat } from "node:fs/promises";

import { loadModule } from "./pi.mjs";

const MAX_DIFFED_BYTES = 2 << 20;

/** Returns a file's bytes, null if there is no such file, or undefined if they cannot be read. */
async function bytesOf(folder, path, maxBytes = Infinity) {
  const { resolveToCwd } = await loadModule(folder, "core/tools/path-utils.js");
  try {
    const file = resolveToCwd(path, process.cwd());
    const stats = await stat(file);
    return stats.isFile() && stats.size <= maxBytes ? await readFile(file) : undefined;
  } catch (error) {
    // The tool will meet the same error, and report it in its own words.
    return error.code === "ENOENT" ? null : undefined;
  }
}

/** Throws the reason, for the model to read, if an edit would damage the file. */
export async function checkEdit(folder, { path }) {
  const bytes = await bytesOf(folder, path);
  if (bytes && !isUtf8(bytes)) {
    throw new Error(
      `${path} was not edited: it is not valid UTF-8, and this tool would destroy some of its ` +
        "bytes. Change it with a shell command that keeps its encoding, such as LC_ALL=C sed.",
    );
  }
}

// Decoded as UTF-8, such a file could look the same as the text that replaces it.
const escaped = (bytes) =>
  bytes.toString("latin1").replace(/[\x80-\xff]/g, (it) => `\\x${it.charCodeAt(0).toString(16)}`);

/** Call this before a write. It returns a function that gives the diff, if there can be one. */
export async function prepareDiff(Pi, folder, { path, content }) {
  const bytes = await bytesOf(folder, path, MAX_DIFFED_BYTES);
  if (bytes === undefined) return undefined;
  if (bytes === null) {
    return () => Pi.generateUnifiedPatch(path, "", content).replace(/^.*/, "--- /dev/null");
  }
  return () => Pi.generateUnifiedPatch(path, isUtf8(bytes) ? `${bytes}` : escaped(bytes), content);
}

/** Applies both to the calls that Pi runs itself. A hook that throws blocks its call. */
export function addFileHooks(Pi, pi, folder) {
  // The key is the call's input, so a call that never gets a result leaves nothing here.
  const diffs = new WeakMap();
  pi.on("tool_call", async ({ toolName, input }) => {
    if (toolName === "edit") await checkEdit(folder, input);
    if (toolName === "write") diffs.set(input, await prepareDiff(Pi, folder, input));
  });
  pi.on("tool_result", ({ input, isError, details }) => {
    const diff = diffs.get(input);
    diffs.delete(input);
    if (diff && !isError && !details) return { details: { patch: diff() } };
  });
}
