"""Where a thread's model calls go: a route, or else what the user's own `codex` would use."""

import os
import tomllib
from dataclasses import dataclass, field

from engine_codex.home import LOGIN_FILE, users_home
from engine_codex.server import PROVIDER, Access
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import NO_CREDENTIAL, EngineError, SessionSpec
from omniloop.kit.model_limits import context_window
from omniloop.kit.native import Json
from omniloop.vocabulary import NATIVE_ROUTE, Api

_KEY_VARIABLE = "CODEX_API_KEY"
_URL_VARIABLE = "OPENAI_BASE_URL"
_FALLBACK_RETRIES = 2  # Codex also retries a 401, which must still fail within seconds.
_A_DAY_IN_MS = 86_400_000
_NO_LOGIN = (
    "Codex has no route and no login. Choose a model of a route, or run `codex login`, or start "
    f"the service with ${_KEY_VARIABLE} set."
)
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}


@dataclass(frozen=True)
class Endpoint:
    """All that a thread needs to call its model."""

    selected: v1.RouteSelected
    provider: Json = field(repr=False)
    access: Access
    context_window: int = 0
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


def routed(spec: SessionSpec) -> Endpoint:
    """Returns the endpoint of a route, which is the relay."""
    route = spec.route
    assert route
    provider = {
        "base_url": route.base_url,
        "experimental_bearer_token": route.api_key,
        "stream_max_retries": route.max_retries,
    }
    # For OpenAI's models, Codex keeps to a window below the size at which input costs double.
    window = route.context_window if spec.model.startswith("gpt-") else context_window(spec)
    selected = v1.RouteSelected(route=route.name, model=spec.model, credential="route")
    return Endpoint(selected, provider, Access(), window)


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
    access = Access(login=bool(provider.get("requires_openai_auth")))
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
    if name in _LOCAL_PORTS:
        port = os.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[name]
        return {"base_url": os.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"}
    if name == "amazon-bedrock":  # It needs AWS's credentials in a process that sessions share.
        raise EngineError(
            Code.ROUTE_UNAVAILABLE,
            f"{users_home() / 'config.toml'} chooses Bedrock, which omniloop reaches only through "
            'a route. Add one with preset = "bedrock", and choose a model of it.',
        )
    try:
        provider = dict(settings["model_providers"][name])
    except (LookupError, TypeError, ValueError):
        raise EngineError(
            Code.ROUTE_UNAVAILABLE,
            f"{users_home() / 'config.toml'} chooses the provider {name!r} but has no "
            f"[model_providers.{name}] table. Add one, or choose a model of a route.",
        ) from None
    if not (provider.get("base_url") or provider.get("requires_openai_auth")):
        message = f"[model_providers.{name}] has no base_url, so Codex would call OpenAI instead."
        raise EngineError(Code.ROUTE_UNAVAILABLE, f"In {users_home() / 'config.toml'}, {message}")
    return provider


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
        return NO_CREDENTIAL, f"Codex's config.toml takes its key from ${named}, which is not set."
    if not may_log_in:
        return "config.toml", ""
    if not (users_home() / LOGIN_FILE).is_file():
        return NO_CREDENTIAL, _NO_LOGIN
    provider["requires_openai_auth"] = True
    return "codex login", ""
