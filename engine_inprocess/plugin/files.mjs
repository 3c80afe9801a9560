// Gives dsh's file tools a file system that differs from dsh's own in three ways. The service
// checks each path. A refused write asks for approval at once, not when the model tries again. And
// an edit keeps the byte order mark, and the line ends of the lines that it does not change.

import { readFile, stat } from "node:fs/promises";
import { FsError } from "@deepseek-ai/dsh-fs";
import { LocalFileSystem } from "@deepseek-ai/dsh-fs-local";
import { SandboxedFileSystem } from "@deepseek-ai/dsh-fs-sandbox";
import { diffArrays } from "diff";
import { runningCall, writtenBy } from "./running-call.mjs";
import { objectionTo } from "./sandbox.mjs";

const READERS = ["read", "read_image"];
const BYTE_ORDER_MARK = /^\uFEFF?/;
const AFTER_LINE_END = /(?<=\n)/;
// These do not check the target. Checking it twice would ask for two approvals.
const { editText, writeText } = LocalFileSystem.prototype;

export default class WorkspaceFileSystem extends SandboxedFileSystem {
  static inject = ["approval", "sandboxPolicy"];

  async resolve(path, options) {
    const target = await super.resolve(path, options);
    const call = runningCall.getStore();
    // `targetKey` is the path with its symbolic links resolved.
    const subject = { path: target.targetKey, use: "read" };
    const objection = call?.agent && READERS.includes(call.name) && (await objectionTo(call, subject));
    if (objection) throw new FsError(objection.reason, "FS_PERMISSION_DENIED");
    return target;
  }

  async checkedTarget(target, { mode } = this.ctx.sandboxPolicy.resolve()) {
    if (mode === "danger-full-access") return target;
    const [real, call] = [await this.resolve(target.displayPath), runningCall.getStore()];
    const objection = await objectionTo(call, { path: real.targetKey, use: "write" });
    if (!objection) return real;
    if (objection.is_final) throw new FsError(objection.reason, "FS_PERMISSION_DENIED");

    const { agent, name, callId, signal } = call;
    const request = { agent, toolName: name, callId, reason: objection.reason, signal };
    writtenBy.set(call, real.targetKey);
    if ((await this.ctx.approval.request(request)) === "allowed-once") return real;
    throw new FsError(`${objection.reason} The write was not approved.`, "FS_PERMISSION_DENIED");
  }

  async editText(target, edit, expected, signal, policy) {
    const real = await this.checkedTarget(target, policy);
    const original = await textOf(real.targetKey);
    const result = await editText.call(this, real, edit, expected, signal);
    if (original === result.before) return result;

    const edited = await textOf(real.targetKey);
    const restored = withUnchangedLines(original, edited);
    if (restored === edited) return result;
    const unlessChanged = { kind: "replaceIfVersion", version: result.version };
    const { version } = await writeText.call(this, real, restored, unlessChanged);
    return { ...result, version };
  }
}

/** Reads a file. Anything else reads as empty, and dsh then refuses to edit it in its own words. */
async function textOf(path) {
  const found = await stat(path).catch(() => undefined);
  return found?.isFile() ? readFile(path, "utf8") : "";
}

/** Returns `edited`, with the mark of `original` and its bytes for the lines that both have. */
function withUnchangedLines(original, edited) {
  const [mark] = original.match(BYTE_ORDER_MARK);
  const before = original.slice(mark.length).split(AFTER_LINE_END);
  const after = edited.split(AFTER_LINE_END);
  const plain = (lines) => lines.map((line) => line.replace(/\r\n$/, "\n"));
  let [old, fresh, text] = [0, 0, mark];
  for (const { added, removed, count } of diffArrays(plain(before), plain(after))) {
    if (added) text += after.slice(fresh, fresh + count).join("");
    else if (!removed) text += before.slice(old, old + count).join("");
    if (!added) old += count;
    if (!removed) fresh += count;
  }
  return text;
}
