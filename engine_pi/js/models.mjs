// Decides which providers and credentials Pi knows: only the route's, or else the user's own.
import { join } from "node:path";

import { loadModule } from "./pi.mjs";
import { readJson } from "./settings.mjs";

const UNKNOWN_MODEL = {
  input: ["text", "image"],
  reasoning: false,
  contextWindow: 128_000,
  maxTokens: 16_384,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};

function modelFor({ id, api, providers, fields, compat }, runtime) {
  const listed = providers.map((provider) => runtime.getModel(provider, id)).find(Boolean);
  const model = { ...UNKNOWN_MODEL, name: id };
  for (const key of listed ? Object.keys(UNKNOWN_MODEL) : []) model[key] = listed[key];
  return {
    ...{ ...model, ...fields, id },
    thinkingLevelMap: { ...listed?.thinkingLevelMap, ...fields.thinkingLevelMap },
    compat: { ...(listed?.api === api && listed.compat), ...compat },
  };
}

function register({ provider, baseUrl, token, model }, runtime) {
  const models = [modelFor(model, runtime)];
  runtime.registerProvider(provider, { api: model.api, baseUrl, apiKey: token, models });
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
