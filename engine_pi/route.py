"""Where Pi's model calls go: to a route, or wherever its own variables and login say."""

import os
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from omniloop import v1
from omniloop.kit.driver import NO_CREDENTIAL, SessionSpec
from omniloop.kit.environment import child_environment
from omniloop.kit.model_limits import PI_AI_APIS, pi_ai_model
from omniloop.kit.native import Json
from omniloop.vocabulary import NATIVE_ROUTE, Api

# Under a built-in provider's name, Pi would send the user's own key to the route.
_PROVIDER = "omniloop"

FALLBACK = "Pi's own login (auth.json), its models.json, or key variables such as ANTHROPIC_API_KEY"

_PROVIDER_VARIABLES = (
    *("*_API_KEY", "ANTHROPIC_*", "AWS_*", "AZURE_OPENAI_*", "CLOUDFLARE_*", "GOOGLE_*"),
    *("GCLOUD_PROJECT", "COPILOT_GITHUB_TOKEN", "HF_TOKEN"),
)
_FIRST_RETRY_DELAY_MS = 1  # It is the relay that waits.


def arguments(spec: SessionSpec) -> list[str]:
    """Pi's flags that pick the model."""
    words = ["--provider", _PROVIDER] if spec.route else []
    if spec.model:
        words += ["--model", spec.model]
    if spec.reasoning_effort:
        words += ["--thinking", spec.reasoning_effort]
    return words


def setup(spec: SessionSpec) -> Json:
    """The part of the launcher's setup that is about models. It holds keys."""
    # Cache warming would bill calls between turns, and it is the kit that times a silent model.
    settings: Json = {"cacheWarming": "off", "httpIdleTimeoutMs": "disabled"}
    route = spec.route
    if route is None:
        return {"settings": settings, "privateVariables": _inherited_variables()}
    retry = {"maxRetries": route.max_retries, "baseDelayMs": _FIRST_RETRY_DELAY_MS}
    return {
        "settings": {**settings, "httpProxy": "", "retry": {"enabled": True, **retry}},
        "privateVariables": _bedrock_variables(route) if route.api == Api.BEDROCK else {},
        "route": {
            "provider": _PROVIDER,
            "baseUrl": route.base_url,
            "token": route.api_key,
            "model": pi_ai_model(spec),
        },
    }


def selected(spec: SessionSpec, ready: Json) -> v1.RouteSelected:
    """Where the running Pi says that it points."""
    model = ready["model"]
    ours = {native: api for api, (native, _) in PI_AI_APIS.items()}
    return v1.RouteSelected(
        route=spec.route.name if spec.route else NATIVE_ROUTE,
        model=model.get("id"),
        api=ours.get(model.get("api"), model.get("api")),
        base_url=model.get("baseUrl"),
        credential="route" if spec.route else _credential(ready["credential"]),
    )


def lacks_login(agent_folder: Path) -> bool:
    """Tells whether none of the places that Pi takes a provider from holds anything."""
    for name in ("auth.json", "models.json"):
        with suppress(OSError):
            if (agent_folder / name).stat().st_size > len("{}\n"):
                return False
    has_key = _inherited_variables().keys() - {"AWS_EC2_METADATA_DISABLED"}
    return not (has_key or os.path.exists(agent_folder / "extensions"))  # noqa: PTH110


def _credential(status: Json) -> str:
    if not status["configured"]:
        return NO_CREDENTIAL
    if status["source"] == "environment":
        label = str(status.get("label", "environment"))
        return f"${label}" if label.isupper() else label
    return "Pi's auth.json" if status["source"] == "stored" else "Pi's models.json"


def _inherited_variables() -> dict[str, str]:
    for_tools_too = child_environment()
    return {
        name: value
        for name, value in os.environ.items()
        if name not in for_tools_too
        and any(fnmatchcase(name, pattern) for pattern in _PROVIDER_VARIABLES)
    }


def _bedrock_variables(route: v1.Route) -> dict[str, str]:
    return {
        "AWS_REGION": route.region,
        # Gateways often lack HTTP/2, and the SDK's own retries would multiply Pi's.
        "AWS_BEDROCK_FORCE_HTTP1": "1",
        "AWS_MAX_ATTEMPTS": "1",
    }
