// Adds read-only mounts to the bubblewrap command that dsh confines a process with, and keeps the
// user's SSH agent from that process.

import { dirname } from "node:path";
import LocalSandbox from "@deepseek-ai/dsh-sandbox-local";

const { confine } = LocalSandbox.prototype;

LocalSandbox.prototype.confine = async function (command, ...rest) {
  const confined = await confine.call(this, command, ...rest);
  const { argv } = confined;
  const end = argv.indexOf("--");
  const options = argv.slice(0, end);
  const folders = [];
  // Root needs no capability to change the kernel's settings in a new /proc.
  if (options.includes("--proc") && process.geteuid() === 0) folders.push("/proc/sys");
  // dsh runs a workflow by starting its own executable, which the private /tmp could hide.
  if (options.includes("--tmpfs") && command.includes(process.execPath)) {
    folders.push(dirname(process.execPath));
  }
  const mounts = folders.flatMap((folder) => ["--ro-bind", folder, folder]);
  const withoutAgent = process.env.SSH_AUTH_SOCK ? ["/usr/bin/env", "-u", "SSH_AUTH_SOCK"] : [];
  return { ...confined, argv: [...withoutAgent, ...argv.toSpliced(end, 0, ...mounts)] };
};
