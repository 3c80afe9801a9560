"""Where a session's model calls go."""

import os

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, SessionSpec
from omniloop.kit.environment import PROXY_VARIABLES
from omniloop.kit.native import Json
from omniloop.vocabulary import NATIVE_ROUTE, Api

_KEY_VARIABLE = "DEEPSEEK_API_KEY"
_URL_VARIABLE = "DEEPSEEK_BASE_URL"
FALLBACK_VARIABLES = (_KEY_VARIABLE, _URL_VARIABLE, *PROXY_VARIABLES)

_FALLBACK_MODEL = "deepseek-flash"
# DeepSeek has no level between these two.
_FALLBACK_EFFORTS = {"low": "low", "medium": "high", "high": "high"}


def model_settings(spec: SessionSpec) -> Json:
    """The route, the model and the effort, as the plugin takes them."""
    if spec.route is not None:
        return {"route": _route(spec.route), "model": spec.model, "effort": spec.reasoning_effort}
    if not os.environ.get(_KEY_VARIABLE, "").strip():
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
        return v1.RouteSelected(
            route=route.name,
            model=spec.model,
            api=route.api,
            base_url=route.base_url,
            credential="route",
        )
    return v1.RouteSelected(
        route=NATIVE_ROUTE,
        model=spec.model or _FALLBACK_MODEL,
        api=Api.ANTHROPIC_MESSAGES,
        base_url=os.environ.get(_URL_VARIABLE, ""),
        credential=f"${_KEY_VARIABLE}",
    )


def describe_fallback() -> str:
    """Where a session with no route would point, for a person."""
    if not os.environ.get(_KEY_VARIABLE, "").strip():
        return f"nowhere: ${_KEY_VARIABLE} is not set"
    endpoint = f"${_URL_VARIABLE}" if os.environ.get(_URL_VARIABLE) else "DeepSeek's API"
    return f"{endpoint}, with ${_KEY_VARIABLE}"


def _route(route: v1.Route) -> Json:
    headers = dict(route.headers)
    access: Json = {"headers": headers}
    if route.bearer and route.api == Api.ANTHROPIC_MESSAGES:
        headers["Authorization"] = f"Bearer {route.api_key}"
    else:
        access["apiKey"] = route.api_key
    settings = {
        "name": route.name,
        "api": route.api,
        "baseUrl": route.base_url,
        "maxRetries": route.max_retries,
        "contextWindow": route.context_window,
        "maxTokens": route.max_output_tokens,
        "access": access,
    }
    if route.api == Api.BEDROCK:
        # The AWS client would insist on HTTP/2, which many gateways do not speak.
        env = {"AWS_BEDROCK_FORCE_HTTP1": "1"}
        # Given a region, it would also put that region's endpoint in place of another's.
        if route.region in route.base_url:
            env["AWS_REGION"] = route.region
        settings |= {"api": "bedrock-converse-stream", "env": env}
    return settings
