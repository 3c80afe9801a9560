// Loads the installed Pi.
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

export function loadModule(folder, path) {
  return import(pathToFileURL(join(folder, "dist", path)));
}

export function loadPi(folder) {
  enableCompileCache(process.env.OMNILOOP_COMPILE_CACHE);
  delete process.env.OMNILOOP_COMPILE_CACHE;
  Object.assign(process.env, { PI_CODING_AGENT: "true", AI_AGENT: "pi" });
  return loadModule(folder, "bundle/index.js");
}
