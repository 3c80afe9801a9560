"""Where Claude Code's model calls go: a configured route, or its own variables or login."""

import json
import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from engine_claude.folders import user_folder
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.environment import PROXY_VARIABLES
from omniloop.kit.native import Json
from omniloop.vocabulary import NATIVE_ROUTE, Api

_PROVIDER_VARIABLES = (
    *("ANTHROPIC_*", "AWS_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"),
    *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_MAX_RETRIES"),
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", *PROXY_VARIABLES),
)
_ANTHROPIC_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
# For each cloud: its wire format, if we have a name for it, and its keys in order of precedence.
_CLOUDS = {
    "BEDROCK": (Api.BEDROCK, ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_PROFILE")),
    "VERTEX": ("", ("GOOGLE_APPLICATION_CREDENTIALS",)),
    "FOUNDRY": (Api.ANTHROPIC_MESSAGES, ("ANTHROPIC_FOUNDRY_API_KEY",)),
}
_SECRET_MARKS = ("KEY", "TOKEN", "SECRET", "HEADERS")
_MODEL_ALIASES = ("HAIKU", "SONNET", "OPUS", "FABLE")
_FALLBACK_RETRIES = 3  # Claude Code's own ten take three minutes

# Makes Claude Code ignore providers in settings files, and its login, and hide the key from tools.
_MANAGED = {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}


@dataclass(frozen=True)
class Provider:
    """What points Claude Code at a model, and an account of it that holds no key."""

    selected: v1.RouteSelected
    variables: dict[str, str] = field(repr=False)
    settings: Json = field(default_factory=dict, repr=False)

    @property
    def summary(self) -> str:
        """For a person."""
        host = urlsplit(self.selected.base_url).hostname
        return self.selected.credential + (f" at {host}" if host else "")

    @property
    def secret_names(self) -> list[str]:
        """The variables that commands must not inherit."""
        return [name for name in self.variables if any(mark in name for mark in _SECRET_MARKS)]


def configured(route: v1.Route, model: str) -> Provider:
    """A route of `omniloop.toml`."""
    variables = {**_MANAGED, "CLAUDE_CODE_MAX_RETRIES": str(route.max_retries)}
    if route.api == Api.BEDROCK:
        variables |= {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": route.base_url,
            "AWS_BEARER_TOKEN_BEDROCK": route.api_key,
            "AWS_REGION": route.region,
        }
    else:
        variables["ANTHROPIC_BASE_URL"] = route.base_url
        variables["ANTHROPIC_AUTH_TOKEN" if route.bearer else "ANTHROPIC_API_KEY"] = route.api_key
    if urlsplit(route.base_url).hostname != "api.anthropic.com":
        variables["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"  # strict gateways refuse them
    if not route.max_retries:
        # Its only retry after an error in mid-stream, which it does not count as one.
        variables["CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK"] = "1"
    if route.headers:
        lines = (f"{name}: {value}" for name, value in route.headers.items())
        variables["ANTHROPIC_CUSTOM_HEADERS"] = "\n".join(lines)
    if route.context_window:
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(route.context_window)
    if route.max_output_tokens:
        variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(route.max_output_tokens)
    # Subagents ask for "haiku" and the like, which this route may not serve.
    variables |= {f"ANTHROPIC_DEFAULT_{alias}_MODEL": model for alias in _MODEL_ALIASES}
    selected = v1.RouteSelected(
        route=route.name, model=model, api=route.api, base_url=route.base_url, credential="route"
    )
    return Provider(selected, variables)


def fallback(model: str = "") -> Provider:
    """What `claude` would use in the service's own shell."""
    own = _read_object(user_folder() / "settings.json")
    variables = _provider_variables(own.get("env"))
    settings: Json = {name: own[name] for name in ("model", "apiKeyHelper") if name in own}
    cloud = next((name for name in _CLOUDS if _is_on(variables, f"CLAUDE_CODE_USE_{name}")), None)
    api, keys = _CLOUDS[cloud] if cloud else (Api.ANTHROPIC_MESSAGES, _ANTHROPIC_KEYS)
    url_variable = f"ANTHROPIC_{cloud}_BASE_URL" if cloud else "ANTHROPIC_BASE_URL"
    key = next((name for name in keys if name in variables), None)

    if key:
        credential = f"${key}"
    elif cloud:
        credential = f"the default credentials for {cloud.title()}"
    else:
        credential = "apiKeyHelper" if "apiKeyHelper" in settings else "claude login"
        variables |= _login_variables()
    if key and not cloud:
        variables |= _MANAGED
    else:
        # `_MANAGED` would hide these credentials, so outrank a trusted workspace's settings.
        pinned = (url_variable, *(f"CLAUDE_CODE_USE_{name}" for name in _CLOUDS))
        settings["env"] = {name: variables.get(name, "") for name in pinned}
    selected = v1.RouteSelected(
        route=NATIVE_ROUTE,
        model=model or variables.get("ANTHROPIC_MODEL") or str(settings.get("model", "")),
        api=api,
        base_url=variables.get(url_variable, ""),
        credential=credential,
    )
    return Provider(selected, variables, settings)


def _provider_variables(from_settings: object) -> dict[str, str]:
    """As in Claude Code, the user's settings file outranks the environment."""
    merged = {
        "CLAUDE_CODE_MAX_RETRIES": _FALLBACK_RETRIES,
        **os.environ,
        **(from_settings if isinstance(from_settings, dict) else {}),
    }
    return {
        name: str(value)
        for name, value in merged.items()
        if value != "" and any(fnmatchcase(name, pattern) for pattern in _PROVIDER_VARIABLES)
    }


def _login_variables() -> dict[str, str]:
    """A subscription's tokens stay where they are, since they rotate. A Console login is a key."""
    chosen = user_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else None
    variables = {"CLAUDE_SECURESTORAGE_CONFIG_DIR": str(chosen or "")}
    if key := _read_object((chosen or Path.home()) / ".claude.json").get("primaryApiKey"):
        variables["ANTHROPIC_API_KEY"] = str(key)
    return variables


def _is_on(variables: dict[str, str], name: str) -> bool:
    return variables.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def _read_object(path: Path) -> Json:
    try:
        value = json.loads(path.read_bytes().strip() or b"{}")
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise EngineError(Code.ROUTE_UNAVAILABLE, f"Cannot read {path}: {error}.") from error
    return value if isinstance(value, dict) else {}
