// Turns the model that is picked in dsh into a route, which it lends to the router with its key.

import { createHash } from "node:crypto";
import { launchEnvironmentOf } from "@deepseek-ai/dsh-launch-environment";
import { getBuiltinModels } from "@earendil-works/pi-ai/providers/all";

export const OWN_LOGIN = "native";

const APIS = { "bedrock-converse-stream": "bedrock", "google-generative-ai": "google" };
const DEEPSEEK = { provider: "deepseek-official", url: "https://api.deepseek.com/anthropic" };

/** Returns the model as the router names it, or the `problem` that stands in the way. */
export async function lendRoute({ ctx, home, router }, { provider, model }, signal) {
  const { apiKeyEnv, isKeyless, ...route } = describe(ctx, provider, model);
  if (!(route.api && route.baseUrl && (apiKeyEnv || isKeyless))) {
    return { problem: `dsh has no address and API key for ${provider} that it can pass on.` };
  }
  const apiKey = apiKeyEnv && (await readKey(ctx, apiKeyEnv));
  if (apiKeyEnv && !apiKey) return { problem: `dsh has no key for ${provider} in ${apiKeyEnv}.` };
  // Sessions that run at once must not replace each other's route.
  const mark = createHash("sha256").update(JSON.stringify([home, apiKeyEnv, route]));
  const words = provider.replace(/[^\w.-]/g, "-").slice(0, 40);
  const name = `dsh-${words}-${mark.digest("hex").slice(0, 8)}`;
  const keySource = `The key is ${apiKeyEnv ?? "unset"} in dsh, under Settings → Models.`;
  try {
    await router.call("POST", "/v1/lent-routes", { name, apiKey, keySource, ...route }, signal);
  } catch (error) {
    // The router then takes its own route of this name, such as `omniloop import-dsh` makes.
    if (error.reason === "NOT_ALLOWED") return { model: `${provider}/${model}` };
    if (error.reason === "INVALID_FIELD") return { problem: error.message };
    throw error;
  }
  return { model: `${name}/${model}` };
}

function describe(ctx, provider, model) {
  const place = ctx.llm.listConfigurableProviders().find((it) => it.provider === provider);
  const form = ctx
    .get("settings")
    ?.describe()
    .find(({ ns }) => ns === place?.settingsNs);
  const set = place?.settingsPath.reduce((value, key) => value?.[key], form?.value) ?? {};
  const listed = set.models?.find(({ id }) => id === model) ?? {};
  const known = knownModel(ctx, provider, model);
  const api = set.api ?? known?.api;
  return {
    api: APIS[api] ?? api,
    baseUrl: set.baseURL ?? known?.baseUrl,
    headers: { ...set.headers },
    contextWindow: listed.contextWindow ?? 0,
    maxOutputTokens: listed.maxTokens ?? 0,
    apiKeyEnv: set.apiKeyEnv,
    isKeyless: !known,
  };
}

function knownModel(ctx, provider, model) {
  if (provider === DEEPSEEK.provider) {
    const baseUrl = launchEnvironmentOf(ctx).get("DEEPSEEK_BASE_URL")?.value ?? DEEPSEEK.url;
    return { api: "anthropic-messages", baseUrl };
  }
  const models = getBuiltinModels(provider);
  return models.find(({ id }) => id === model) ?? models[0];
}

async function readKey(ctx, name) {
  const credentials = ctx.get("credentials");
  return (credentials ? await credentials.resolve(name) : launchEnvironmentOf(ctx).get(name))
    ?.value;
}
