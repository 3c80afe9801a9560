// The file system of dsh's file tools. It differs from dsh's own in two ways: /tmp is not part of
// the workspace, and a refused write asks for approval at once, not when the model tries again.

import { relative, sep } from "node:path";
import { FsError } from "@deepseek-ai/dsh-fs";
import { SandboxedFileSystem } from "@deepseek-ai/dsh-fs-sandbox";
import { runningCall } from "./running-call.mjs";

export default class WorkspaceFileSystem extends SandboxedFileSystem {
  static inject = ["approval", "sandboxPolicy"];

  async checkedTarget(target, { mode, workspaceRoot } = this.ctx.sandboxPolicy.resolve()) {
    if (mode === "danger-full-access") return target;
    // `targetKey` is the path with its symbolic links resolved.
    const real = await this.resolve(target.displayPath);
    const inside = relative(workspaceRoot, real.targetKey).split(sep)[0] !== "..";
    if (inside && mode === "workspace-write") return real;

    const { agent, name, callId, signal } = runningCall.getStore();
    const reason = `${mode} mode does not allow writing ${real.targetKey}`;
    const request = { agent, toolName: name, callId, reason, signal };
    if ((await this.ctx.approval.request(request)) === "allowed-once") return real;
    throw new FsError(`${reason}, and the write was not approved`, "FS_PERMISSION_DENIED");
  }
}
