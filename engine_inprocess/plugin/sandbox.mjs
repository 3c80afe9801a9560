// dsh runs a workflow by starting its own executable in the sandbox, whose private /tmp would hide
// an installation under /tmp.

import { dirname } from "node:path";
import LocalSandbox from "@deepseek-ai/dsh-sandbox-local";

const { confine } = LocalSandbox.prototype;

LocalSandbox.prototype.confine = async function (command, ...rest) {
  const confined = await confine.call(this, command, ...rest);
  const { argv } = confined;
  if (!command.includes(process.execPath) || !argv.includes("--tmpfs")) return confined;
  const folder = dirname(process.execPath);
  return { ...confined, argv: argv.toSpliced(argv.indexOf("--"), 0, "--ro-bind", folder, folder) };
};
