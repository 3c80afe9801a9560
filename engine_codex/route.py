"""Where a thread's model calls go: a route, or else what the user's own `codex` would use."""

import os
import secrets
import tomllib
from dataclasses import dataclass, field

from engine_codex.home import LOGIN_FILE, users_home
from engine_codex.server import PROVIDER, Access
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json
from omniloop.vocabulary import NATIVE_ROUTE, Api

_KEY_VARIABLE = "CODEX_API_KEY"
_URL_VARIABLE = "OPENAI_BASE_URL"
_FALLBACK_RETRIES = 2  # Codex also retries a 401, which must still fail within seconds.
_A_DAY_IN_MS = 86_400_000
_NO_CREDENTIAL = (
    f"Codex has no route and no login. Choose a model of an {Api.OPENAI_RESPONSES} route, "
    f"or run `codex login`, or start the service with ${_KEY_VARIABLE} set."
)


@dataclass(frozen=True)
class Endpoint:
    """All that a thread needs to call its model."""

    selected: v1.RouteSelected
    provider: Json = field(repr=False)
    access: Access
    context_window: int = 0
    relay_token: str = field(default="", repr=False)
    problem: str = ""
    """Why no call can succeed. The session still opens, so that it can be inspected."""

    @property
    def config(self) -> Json:
        """The thread's settings. Codex stores none of them, so every resume needs them again."""
        provider = {
            "name": PROVIDER,
            # Codex's two kinds of retry multiply, and it reports only those of the stream.
            "request_max_retries": 0,
            # Silence is for the kit to judge. Codex would retry, and so hide it.
            "stream_idle_timeout_ms": _A_DAY_IN_MS,
            **self.provider,
        }
        window = {"model_context_window": self.context_window} if self.context_window else {}
        return {f"model_providers.{PROVIDER}": provider, **window}


def routed(route: v1.Route, model: str, relay_url: str) -> Endpoint:
    """The endpoint of a route, reached through the relay."""
    selected = v1.RouteSelected(
        route=route.name, model=model, api=route.api, base_url=route.base_url, credential="route"
    )
    token = secrets.token_urlsafe()
    provider = {
        "base_url": relay_url,
        "experimental_bearer_token": token,
        "stream_max_retries": route.max_retries,
    }
    return Endpoint(selected, provider, Access(), route.context_window, token)


def fallback(model: str) -> Endpoint:
    """The provider that the user's config.toml chooses, with its key, variable or login."""
    settings = _users_settings()
    provider = {"stream_max_retries": _FALLBACK_RETRIES, **_chosen_provider(settings)}
    credential, problem = _authorize(provider)
    selected = v1.RouteSelected(
        route=NATIVE_ROUTE,
        model=model or str(settings.get("model", "")),
        api=Api.OPENAI_RESPONSES,
        base_url=str(provider.get("base_url", "")),
        credential=credential,
    )
    access = Access(proxy=True, login=bool(provider.get("requires_openai_auth")))
    return Endpoint(selected, provider, access, problem=problem)


def _users_settings() -> Json:
    path = users_home() / "config.toml"
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise EngineError(Code.ROUTE_UNAVAILABLE, f"Cannot read {path}: {error}") from error


def _chosen_provider(settings: Json) -> Json:
    name = settings.get("model_provider", "openai")
    if name == "openai":
        url = settings.get("openai_base_url") or os.environ.get(_URL_VARIABLE)
        return {"name": "OpenAI", "requires_openai_auth": True} | ({"base_url": url} if url else {})
    try:
        return dict(settings["model_providers"][name])
    except (LookupError, TypeError, ValueError):
        raise EngineError(
            Code.ROUTE_UNAVAILABLE,
            f"{users_home() / 'config.toml'} chooses the provider {name!r} but has no "
            f"[model_providers.{name}] table. Add one, or choose a model of a route.",
        ) from None


def _authorize(provider: Json) -> tuple[str, str]:
    """Puts secrets in `provider`, so that no environment holds them. Says which, or what lacks."""
    for header, variable in provider.pop("env_http_headers", {}).items():
        if value := os.environ.get(variable):
            provider.setdefault("http_headers", {})[header] = value
    may_log_in = provider.pop("requires_openai_auth", False)
    named = provider.pop("env_key", None)
    variable = named or (_KEY_VARIABLE if may_log_in else "")
    if key := os.environ.get(variable, "").strip():
        provider["experimental_bearer_token"] = key
        return f"${variable}", ""
    if named:
        return "none", f"Codex's config.toml takes its key from ${named}, which is not set."
    if not may_log_in:
        return "config.toml", ""
    if not (users_home() / LOGIN_FILE).is_file():
        return "none", _NO_CREDENTIAL
    provider["requires_openai_auth"] = True
    return "codex login", ""
