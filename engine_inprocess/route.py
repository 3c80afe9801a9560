"""Where a session's model calls go."""

import os

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, SessionSpec
from omniloop.kit.model_limits import pi_ai_model
from omniloop.kit.native import Json
from omniloop.vocabulary import NATIVE_ROUTE, Api

_KEY_VARIABLE = "DEEPSEEK_API_KEY"
_URL_VARIABLE = "DEEPSEEK_BASE_URL"
FALLBACK_VARIABLES = (_KEY_VARIABLE, _URL_VARIABLE)

_FALLBACK_MODEL = "deepseek-flash"
# DeepSeek has fewer levels.
_FALLBACK_EFFORTS = {"low": "low", "medium": "high", "high": "high", "xhigh": "high", "max": "max"}


def model_settings(spec: SessionSpec) -> Json:
    """The route, the model and the effort, as the plugin takes them."""
    if spec.route is not None:
        route = _route(spec, spec.route)
        return {"route": route, "model": spec.model, "effort": spec.reasoning_effort}
    if lacks_key():
        raise EngineError(
            Code.AUTH,
            f"dsh has no key. Choose a model on a route, or set ${_KEY_VARIABLE} for its service.",
        )
    return {
        "model": spec.model or _FALLBACK_MODEL,
        "effort": _FALLBACK_EFFORTS.get(spec.reasoning_effort),
    }


def selected(spec: SessionSpec) -> v1.RouteSelected:
    """Where `model_settings` points."""
    if (route := spec.route) is not None:
        return v1.RouteSelected(route=route.name, model=spec.model, credential="route")
    return v1.RouteSelected(
        route=NATIVE_ROUTE,
        model=spec.model or _FALLBACK_MODEL,
        api=Api.ANTHROPIC_MESSAGES,
        base_url=os.environ.get(_URL_VARIABLE, ""),
        credential=f"${_KEY_VARIABLE}",
    )


def lacks_key() -> bool:
    """Tells whether a session with no route would have no key."""
    return not os.environ.get(_KEY_VARIABLE, "").strip()


def describe_fallback() -> str:
    """Where a session with no route would point, for a person."""
    if lacks_key():
        return f"nowhere: ${_KEY_VARIABLE} is not set"
    endpoint = f"${_URL_VARIABLE}" if os.environ.get(_URL_VARIABLE) else "DeepSeek's API"
    return f"{endpoint}, with ${_KEY_VARIABLE}"


def _route(spec: SessionSpec, route: v1.Route) -> Json:
    model = pi_ai_model(spec)
    # The AWS client would insist on HTTP/2.
    env = {"AWS_BEDROCK_FORCE_HTTP1": "1", "AWS_REGION": route.region}
    return {
        "identity": _identity(spec.provider or route, route, model["api"]),
        "baseUrl": route.base_url,
        "token": route.api_key,
        "maxRetries": route.max_retries,
        "maxTokens": route.max_output_tokens,
        "model": model,
        "env": env if route.api == Api.BEDROCK else None,
    }


def _identity(provider: v1.Route, route: v1.Route, api: str) -> Json:
    """dsh's logs name a provider by a digest of this. It must stay as release 0.1.0 made it."""
    identity: Json = {
        "name": provider.name,
        "api": api,
        "baseUrl": provider.base_url,
        "maxRetries": provider.max_retries,
        "contextWindow": route.context_window,
        "maxTokens": route.max_output_tokens,
    }
    if route.api == Api.BEDROCK:
        region = {"AWS_REGION": route.region} if route.region in provider.base_url else {}
        identity["env"] = {"AWS_BEDROCK_FORCE_HTTP1": "1", **region}
    return identity
