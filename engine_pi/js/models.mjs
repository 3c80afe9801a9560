// Decides which providers and credentials Pi knows: only the route's, or else the user's own.
import { join } from "node:path";

import { loadModule } from "./pi.mjs";
import { readJson } from "./settings.mjs";

const UNKNOWN_MODEL = {
  input: ["text", "image"],
  contextWindow: 128_000,
  maxTokens: 16_384,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};

// Pi expands "$NAME" in a key or a header, and runs one that starts with "!".
const literal = (text) => text.replace(/[$!]/g, "$$$&");

function modelFor(route, runtime) {
  const listed = runtime.getModel(route.catalogue, route.model);
  const model = { ...UNKNOWN_MODEL, reasoning: route.reasoning };
  if (listed) {
    for (const key of [...Object.keys(model), "thinkingLevelMap"]) model[key] = listed[key];
    if (listed.api === route.api) model.compat = listed.compat;
  }
  return { ...model, ...route.limits, id: route.model, name: route.model };
}

function register(route, runtime) {
  const headers = Object.entries(route.headers).map(([name, value]) => [name, literal(value)]);
  runtime.registerProvider(route.provider, {
    api: route.api,
    baseUrl: route.baseUrl,
    apiKey: literal(route.key),
    authHeader: route.bearer,
    headers: Object.fromEntries(headers),
    models: [modelFor(route, runtime)],
  });
}

// Renewing a login revokes the old token, so it must not begin where the new one cannot be saved.
function readOnlyCredentials(read, resolve) {
  const refuse = async (provider) => {
    throw new Error(
      `Pi cannot renew its login in a sandbox. Run: pi auth check --provider ${provider}`,
    );
  };
  return {
    async read(provider) {
      const stored = read()[provider];
      return stored?.key ? { ...stored, key: resolve(stored.key, stored.env) } : stored;
    },
    async list() {
      return Object.entries(read()).map(([providerId, { type }]) => ({ providerId, type }));
    },
    modify: refuse,
    delete: refuse,
  };
}

async function storesFor(Pi, folder, { route, confined }) {
  if (route) return { modelsPath: null, credentials: readOnlyCredentials(() => ({})) };
  if (!confined) return {};
  const { resolveConfigValue } = await loadModule(folder, "core/resolve-config-value.js");
  const saved = (name) => readJson(join(Pi.getAgentDir(), name));
  return {
    credentials: readOnlyCredentials(() => saved("auth.json"), resolveConfigValue),
    modelsStore: {
      read: async (provider) => saved("models-store.json")[provider],
      async write() {},
      async delete() {},
    },
  };
}

/** Returns a function that gives the model runtime in use. */
export async function useModels(Pi, folder, setup) {
  const stores = await storesFor(Pi, folder, setup);
  const create = Pi.ModelRuntime.create.bind(Pi.ModelRuntime);
  let runtime;
  Pi.ModelRuntime.create = async (options) => {
    runtime = await create({ ...options, ...stores });
    if (setup.route) register(setup.route, runtime);
    return runtime;
  };
  return () => runtime;
}
