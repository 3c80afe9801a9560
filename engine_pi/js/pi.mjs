// Loads the installed Pi.
import { readdirSync } from "node:fs";
import { enableCompileCache } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

export function loadModule(folder, path) {
  return import(pathToFileURL(join(folder, "dist", path)));
}

/** Loads an API's client now. Pi would do so at the first model call, while somebody waits. */
export function preloadApi(folder, api) {
  const chunks = readdirSync(join(folder, "dist/bundle/chunks"));
  const own = chunks.filter((name) => name.startsWith(api) && name.endsWith(".js"));
  return Promise.all(own.map((name) => loadModule(folder, `bundle/chunks/${name}`)));
}

export function loadPi(folder) {
  enableCompileCache(process.env.OMNILOOP_COMPILE_CACHE);
  delete process.env.OMNILOOP_COMPILE_CACHE;
  Object.assign(process.env, { PI_CODING_AGENT: "true", AI_AGENT: "pi" });
  return loadModule(folder, "bundle/index.js");
}
