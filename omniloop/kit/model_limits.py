"""Puts what the router knows of a route's model into the terms that agents take. It is pure."""

from omniloop.kit.driver import SessionSpec
from omniloop.kit.native import Json
from omniloop.vocabulary import ALL_REASONING_EFFORTS, Api

PI_AI_APIS = {
    Api.ANTHROPIC_MESSAGES: ("anthropic-messages", "anthropic"),
    Api.OPENAI_RESPONSES: ("openai-responses", "openai"),
    Api.OPENAI_COMPLETIONS: ("openai-completions", "openai"),
    Api.BEDROCK: ("bedrock-converse-stream", "amazon-bedrock"),
}
"""Pi and dsh call models through the library pi-ai. For each API, this has pi-ai's name for it, and
the provider under which pi-ai lists its maker's models."""

_LARGE_WINDOW = 128_000
_USUAL_OUTPUT = 16_384


def context_window(spec: SessionSpec) -> int:
    """Returns the model's context window in tokens, or 0 if it is not known."""
    described = spec.model_description.context_window if spec.model_description else 0
    return (spec.route.context_window if spec.route else 0) or described


def output_limit(spec: SessionSpec) -> int:
    """Returns an output limit that leaves room for input, or 0 to leave it to the agent."""
    if spec.route and spec.route.max_output_tokens:
        return spec.route.max_output_tokens
    most = spec.model_description.max_output_tokens if spec.model_description else 0
    if window := context_window(spec):
        return min(most or _USUAL_OUTPUT, window // (2 if window >= _LARGE_WINDOW else 4))
    return most


def pi_ai_model(spec: SessionSpec) -> Json:
    """Returns the fields to lay over pi-ai's own entry for the model, and where to find that."""
    assert spec.route
    api, maker = PI_AI_APIS[Api(spec.route.api)]
    limits = {"contextWindow": context_window(spec), "maxTokens": output_limit(spec)}
    fields: Json = {name: limit for name, limit in limits.items() if limit}
    compat: Json = {}
    if spec.route.api == Api.ANTHROPIC_MESSAGES:
        # pi-ai would send only the new messages, and count on the provider to have kept the rest.
        compat["supportsMessageThreads"] = False
    providers = [maker]
    if spec.reasoning_effort:
        fields["reasoning"] = True
    if model := spec.model_description:
        providers.insert(0, model.provider.replace("moonshot", "moonshotai"))
        efforts = list(model.reasoning_efforts) or ALL_REASONING_EFFORTS
        fields |= {
            # On Bedrock, pi-ai looks in this name for what a model can do.
            "name": model.catalogue_id or spec.model,
            "input": ["text", "image"] if model.images else ["text"],
            "reasoning": bool(model.reasoning_efforts or spec.reasoning_effort),
            "thinkingLevelMap": {e: e if e in efforts else None for e in ALL_REASONING_EFFORTS},
        }
        if model.adaptive_thinking:
            compat["forceAdaptiveThinking"] = True
        if model.cache_marks and spec.route.api == Api.OPENAI_COMPLETIONS:
            compat["cacheControlFormat"] = "anthropic"
    return {
        "id": spec.model,
        "api": api,
        "providers": providers,
        "fields": fields,
        "compat": compat,
    }
