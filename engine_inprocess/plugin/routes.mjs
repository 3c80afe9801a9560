// Makes dsh providers of omniloop routes. dsh's own way is a config file, and keys in the
// environment or in another file; here they come over the pipe and stay in memory.

import { createHash } from "node:crypto";
import { resolveRetryPolicy } from "@deepseek-ai/dsh-llm";
import { PiAiAdapter } from "@deepseek-ai/dsh-llm-pi-ai";
import { anthropicMessagesApi } from "@earendil-works/pi-ai/api/anthropic-messages.lazy";
import { bedrockConverseStreamApi } from "@earendil-works/pi-ai/api/bedrock-converse-stream.lazy";
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";
import { openAIResponsesApi } from "@earendil-works/pi-ai/api/openai-responses.lazy";
import { getBuiltinModels } from "@earendil-works/pi-ai/providers/all";
import { withStatus } from "./failures.mjs";

const APIS = {
  "anthropic-messages": { load: anthropicMessagesApi, catalogue: "anthropic" },
  "openai-responses": { load: openAIResponsesApi, catalogue: "openai" },
  "openai-completions": { load: openAICompletionsApi, catalogue: "openai" },
  "bedrock-converse-stream": { load: bedrockConverseStreamApi, catalogue: "amazon-bedrock" },
};
// dsh's defaults. Its idle timeout is put out of reach: the service decides what has stalled.
const UNKNOWN_MODEL = {
  contextWindow: 262_144,
  maxTokens: 32_768,
  input: ["text", "image"],
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};
const LIMITS = {
  maxRequestImageBytes: 20 << 20,
  requestImageMaxBytes: 1 << 20,
  requestImagePixelBudget: 2048 * 2048,
  streamIdleTimeoutMs: 2 ** 31 - 1,
};

// The AWS client takes these only from the environment. Without them it would retry unseen, and
// follow an endpoint in ~/.aws/config. As inherited properties they do not reach a tool's shell.
Object.setPrototypeOf(process.env, {
  AWS_MAX_ATTEMPTS: "1",
  AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "true",
});

export class Routes {
  #ctx;
  #access = new Map();

  constructor(ctx) {
    this.#ctx = ctx;
  }

  /** The agent options that send a session's model calls where its settings say. */
  select({ route, model, effort }) {
    const provider = route ? this.#register(route, model, effort) : "deepseek-official";
    return { provider, model, ...(effort && { reasoningEffort: effort }) };
  }

  #register({ access, ...route }, model, effort) {
    // The id is the same after a restart and in a fork: dsh replays signed reasoning only to the
    // provider that wrote it.
    const digest = createHash("sha256").update(JSON.stringify([route, model, Boolean(effort)]));
    const id = `${route.name}-${digest.digest("hex").slice(0, 12)}`;
    if (!this.#access.has(id)) {
      const profile = profileOf(id, route, modelOf(id, route, model, effort), () => this.#access.get(id));
      const profiles = new Map([[id, profile]]);
      this.#ctx.llm.registerAdapter([id], new RouteAdapter({
        profiles: () => profiles,
        resolveApiKey: async () => this.#access.get(id).apiKey,
        resolveAttachments: () => this.#ctx.attachments,
      }));
    }
    this.#access.set(id, access);
    return id;
  }
}

class RouteAdapter extends PiAiAdapter {
  async *streamWithSnapshot(options, snapshot) {
    for await (const chunk of super.streamWithSnapshot(options, snapshot)) {
      if (chunk.type !== "finish" || chunk.reason.kind !== "error") yield chunk;
      else yield { ...chunk, reason: { kind: "error", failure: withStatus(chunk.reason.failure) } };
    }
  }
}

function modelOf(provider, route, id, effort) {
  const known = getBuiltinModels(APIS[route.api].catalogue).find((model) => model.id === id);
  const model = { ...UNKNOWN_MODEL, ...known };
  return {
    ...model,
    ...{ id, name: id, provider, api: route.api, baseUrl: route.baseUrl },
    compat: known?.api === route.api ? known.compat : undefined,
    contextWindow: route.contextWindow || model.contextWindow,
    maxTokens: route.maxTokens || model.maxTokens,
    reasoning: Boolean(effort || model.reasoning),
  };
}

function profileOf(id, route, model, access) {
  const api = APIS[route.api].load();
  const withAccess = (options) => ({
    ...options,
    headers: { ...options.headers, ...access().headers },
    env: route.env,
  });
  return {
    ...LIMITS,
    provider: id,
    displayName: route.name,
    retryPolicy: resolveRetryPolicy({ mode: "normal", maxRetries: route.maxRetries }, route.name),
    configuredMaxTokens: new Map(route.maxTokens ? [[model.id, route.maxTokens]] : []),
    modelErrors: new Map(),
    piProvider: {
      id,
      name: route.name,
      auth: {
        apiKey: { name: route.name, resolve: async () => ({ auth: {}, source: route.name }) },
      },
      getModels: () => [model],
      streamSimple: (model, context, options) => api.streamSimple(model, context, withAccess(options)),
    },
  };
}
