// Makes dsh providers of omniloop routes. dsh's own way is a config file. Sessions on one route
// share a provider, but each call carries its own session's token for the relay.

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
  "anthropic-messages": anthropicMessagesApi,
  "openai-responses": openAIResponsesApi,
  "openai-completions": openAICompletionsApi,
  "bedrock-converse-stream": bedrockConverseStreamApi,
};
// dsh's defaults. Its idle timeout is put out of reach: the service decides what has stalled.
const UNKNOWN_MODEL = {
  contextWindow: 262_144,
  maxTokens: 32_768,
  reasoning: false,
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
  #conversations;
  #profiles = new Map();

  constructor(ctx, conversations) {
    this.#ctx = ctx;
    this.#conversations = conversations;
  }

  /** The agent options that send a session's model calls where its settings say. */
  select({ route, model, effort }) {
    const provider = route ? this.#register(route, model, effort) : "deepseek-official";
    // Left to itself, dsh would turn a model's reasoning off.
    const reasoningEffort = effort || defaultEffort(route?.model.fields);
    return { provider, model, ...(reasoningEffort && { reasoningEffort }) };
  }

  #register(route, model, effort) {
    // The id is the same after a restart and in a fork: dsh replays signed reasoning only to the
    // provider that wrote it.
    const { identity } = route;
    const digest = createHash("sha256").update(JSON.stringify([identity, model, Boolean(effort)]));
    const id = `${identity.name}-${digest.digest("hex").slice(0, 12)}`;
    const isNew = !this.#profiles.has(id);
    const profile = profileOf(id, route, (options) => this.#withAccess(options));
    this.#profiles.set(id, new Map([[id, profile]]));
    if (isNew) {
      this.#ctx.llm.registerAdapter([id], new RouteAdapter({
        profiles: () => this.#profiles.get(id),
        resolveApiKey: async () => undefined,
        resolveAttachments: () => this.#ctx.attachments,
      }));
    }
    return id;
  }

  #withAccess(options) {
    const conversation = this.#conversations.get(options.sessionId);
    const { token, env } = conversation.settings.route;
    const subagent = conversation.subagentId(options.sessionId);
    const headers = { ...options.headers, ...(subagent && { "x-omniloop-subagent": subagent }) };
    return { ...options, apiKey: token, headers, env: env ?? undefined };
  }
}

function defaultEffort({ reasoning, thinkingLevelMap: levels } = {}) {
  return reasoning && ["medium", "high", "low"].find((level) => levels?.[level]);
}

class RouteAdapter extends PiAiAdapter {
  async *streamWithSnapshot(options, snapshot) {
    for await (const chunk of super.streamWithSnapshot(options, snapshot)) {
      if (chunk.type !== "finish" || chunk.reason.kind !== "error") yield chunk;
      else yield { ...chunk, reason: { kind: "error", failure: withStatus(chunk.reason.failure) } };
    }
  }
}

function modelOf(provider, { baseUrl, model: { id, api, providers, fields, compat } }) {
  const known = providers.flatMap((name) => getBuiltinModels(name)).find((each) => each.id === id);
  return {
    ...{ ...UNKNOWN_MODEL, ...known, name: id, ...fields },
    ...{ id, provider, api, baseUrl },
    thinkingLevelMap: { ...known?.thinkingLevelMap, ...fields.thinkingLevelMap },
    compat: { ...(known?.api === api && known.compat), ...compat },
  };
}

function profileOf(id, route, withAccess) {
  const model = modelOf(id, route);
  const api = APIS[model.api]();
  const { name } = route.identity;
  return {
    ...LIMITS,
    provider: id,
    displayName: name,
    retryPolicy: resolveRetryPolicy({ mode: "normal", maxRetries: route.maxRetries }, name),
    configuredMaxTokens: new Map(route.maxTokens ? [[model.id, route.maxTokens]] : []),
    modelErrors: new Map(),
    piProvider: {
      id,
      name,
      auth: {
        apiKey: { name, resolve: async () => ({ auth: {}, source: name }) },
      },
      getModels: () => [model],
      streamSimple: (model, context, options) => api.streamSimple(model, context, withAccess(options)),
    },
  };
}
