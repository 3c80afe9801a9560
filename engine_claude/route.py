"""Where Claude Code's model calls go: a configured route, or its own variables or login."""

import json
import os
import re
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from engine_claude.folders import user_folder
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import NO_CREDENTIAL, EngineError, SessionSpec
from omniloop.kit.environment import CA_VARIABLES, PROXY_VARIABLES
from omniloop.kit.model_limits import context_window, output_limit
from omniloop.kit.native import Json
from omniloop.models import is_claude
from omniloop.vocabulary import NATIVE_ROUTE, Api

_PROVIDER_VARIABLES = (
    *("ANTHROPIC_*", "AWS_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"),
    *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_MAX_RETRIES"),
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    *("CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_ANTHROPIC_AWS", "AZURE_*", "API_TIMEOUT_MS"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"),
    *("CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_CERT_STORE", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS"),
    *("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "DISABLE_PROMPT_CACHING*"),
)
_NETWORK_VARIABLES = (*PROXY_VARIABLES, *CA_VARIABLES)
_PROVIDER_SETTINGS = (
    *("model", "modelOverrides", "apiKeyHelper"),
    *("awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
)
_AWS_KEYS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_PROFILE")
_ANTHROPIC_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")
# For each cloud: its wire format, if we have a name for it, and its keys in order of precedence.
_CLOUDS = {
    "BEDROCK": (Api.BEDROCK, _AWS_KEYS),
    "VERTEX": ("", ("GOOGLE_APPLICATION_CREDENTIALS",)),
    "FOUNDRY": (Api.ANTHROPIC_MESSAGES, ("ANTHROPIC_FOUNDRY_API_KEY",)),
    "ANTHROPIC_AWS": (Api.ANTHROPIC_MESSAGES, ("ANTHROPIC_AWS_API_KEY", *_AWS_KEYS[1:])),
    "MANTLE": (Api.ANTHROPIC_MESSAGES, _AWS_KEYS),
}
_URL_VARIABLES = {
    None: "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AWS": "ANTHROPIC_AWS_BASE_URL",
    "MANTLE": "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
}
_SECRET_MARKS = ("KEY", "TOKEN", "SECRET", "HEADERS", "PASSWORD")
_MODEL_ALIASES = ("HAIKU", "SONNET", "OPUS", "FABLE")
_FALLBACK_RETRIES = 3  # Claude Code's own ten take three minutes

# Makes Claude Code ignore providers in settings files, and its login, and hide the key from tools.
_MANAGED = {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}
# The relay may hold a call while it waits to retry, and it is the kit that times a silent model.
_PATIENT = dict.fromkeys(
    ("API_TIMEOUT_MS", "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"),
    "86400000",
)
_OTHER_MAKERS_MODEL = re.compile(r"(^|/)([a-z-]+\.){1,2}[a-z]")  # As in "us.amazon.nova-pro-v1:0".


@dataclass(frozen=True)
class Provider:
    """What points Claude Code at a model, and an account of it that holds no key."""

    selected: v1.RouteSelected
    variables: dict[str, str] = field(repr=False)
    settings: Json = field(default_factory=dict, repr=False)

    @property
    def summary(self) -> str:
        """For a person."""
        if self.selected.credential == NO_CREDENTIAL:
            return "nowhere: Claude Code has no key and no login"
        host = urlsplit(self.selected.base_url).hostname
        return self.selected.credential + (f" at {host}" if host else "")

    @property
    def secret_names(self) -> list[str]:
        """The variables that commands must not inherit."""
        return [name for name in self.variables if any(mark in name for mark in _SECRET_MARKS)]


def configured(spec: SessionSpec) -> Provider:
    """Points Claude Code at the relay, which stands for a route of `omniloop.toml`."""
    route, model = spec.route, spec.model
    assert route
    variables = {**_MANAGED, **_PATIENT, "CLAUDE_CODE_MAX_RETRIES": str(route.max_retries)}
    if route.api == Api.BEDROCK:
        variables |= {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": route.base_url,
            "AWS_BEARER_TOKEN_BEDROCK": route.api_key,
            "AWS_REGION": route.region,
        }
    else:
        variables |= {"ANTHROPIC_BASE_URL": route.base_url, "ANTHROPIC_API_KEY": route.api_key}
    if spec.provider and urlsplit(spec.provider.base_url).hostname == "api.anthropic.com":
        variables["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] = "1"
    if not route.betas:
        variables["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"  # Strict gateways refuse them.
    # Claude Code knows the limits of its maker's models, and how to ask for their larger windows.
    if route.context_window or route.max_output_tokens or not is_claude(model):
        limits = {"CONTEXT": context_window(spec), "OUTPUT": output_limit(spec)}
        variables |= {f"CLAUDE_CODE_MAX_{name}_TOKENS": str(n) for name, n in limits.items() if n}
    # Subagents ask for "haiku" and the like, which this route may not serve.
    variables |= {f"ANTHROPIC_DEFAULT_{alias}_MODEL": model for alias in _MODEL_ALIASES}
    return Provider(v1.RouteSelected(route=route.name, model=model, credential="route"), variables)


def can_invoke(model: str) -> bool:
    """Tells whether Claude Code can call a model of Bedrock's itself. It can call only Claude."""
    return is_claude(model) or not _OTHER_MAKERS_MODEL.search(model)


def fallback(model: str = "") -> Provider:
    """What `claude` would use in the service's own shell."""
    own = _read_object(user_folder() / "settings.json")
    variables = _provider_variables(own.get("env"))
    settings: Json = {name: own[name] for name in _PROVIDER_SETTINGS if name in own}
    cloud = next((name for name in _CLOUDS if _is_on(variables, f"CLAUDE_CODE_USE_{name}")), None)
    api, keys = _CLOUDS[cloud] if cloud else (Api.ANTHROPIC_MESSAGES, _ANTHROPIC_KEYS)
    url_variable = _URL_VARIABLES.get(cloud, f"ANTHROPIC_{cloud}_BASE_URL")
    key = next((name for name in keys if name in variables), None)

    if key:
        credential = f"${key}"
    elif cloud:
        credential = f"the default credentials for {cloud.title()}"
    else:
        credential = "apiKeyHelper" if "apiKeyHelper" in settings else "claude login"
        variables |= _login_variables()
        if credential == "claude login" and not _has_login(variables):
            credential = NO_CREDENTIAL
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
    own = from_settings if isinstance(from_settings, dict) else {}
    merged = {"CLAUDE_CODE_MAX_RETRIES": _FALLBACK_RETRIES, **os.environ, **own}
    # Every native process inherits the service's own network variables.
    patterns = (*_PROVIDER_VARIABLES, *(name for name in _NETWORK_VARIABLES if name in own))
    return {
        name: str(value)
        for name, value in merged.items()
        if value != "" and any(fnmatchcase(name, pattern) for pattern in patterns)
    }


def _has_login(variables: dict[str, str]) -> bool:
    """On macOS the login is in the keychain, which only Claude Code itself can look in."""
    is_saved = (user_folder() / ".credentials.json").exists()
    return is_saved or "ANTHROPIC_API_KEY" in variables or sys.platform == "darwin"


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
