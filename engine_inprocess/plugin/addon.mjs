// To load its one small addon, the executable would first copy 80 MB of packages to ~/.cache, or
// compare them with those there: a quarter of its boot. The addon needs none of them.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

const dlopen = process.dlopen.bind(process);

process.dlopen = (module, path, ...flags) => {
  if (!path.includes("/@deepseek-ai/node-addon-system")) return dlopen(module, path, ...flags);
  const copy = join(process.env.DSH_HOME, basename(path));
  if (!existsSync(copy)) writeFileSync(copy, readFileSync(path));
  return dlopen(module, copy, ...flags);
};
