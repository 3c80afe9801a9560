"""Looks for the providers that this user can already reach, for `omniloop init`."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from omniloop.config.presets import PRESETS, preset_at
from omniloop.limits import MIB
from omniloop.vocabulary import Api

_PROBE_SECONDS = 2
# A key that is set together with one of these belongs to that address, and to no other.
_URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_ANTHROPIC_BEARER = "ANTHROPIC_AUTH_TOKEN"
_AWS_SIGNS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE", "AWS_ACCESS_KEY_ID")


@dataclass(frozen=True)
class FoundRoute:
    """A route that could be written."""

    name: str
    table: dict[str, Any]
    evidence: str

    @property
    def first_model(self) -> str:
        """A model to begin with, as "route/model", or "" if none is known."""
        suggested = PRESETS[self.name].models if self.name in PRESETS else ()
        models = self.table.get("models") or suggested
        return f"{self.name}/{models[0]}" if models else ""


def find_routes(environment: Mapping[str, str]) -> list[FoundRoute]:
    """Looks at the names of variables, and asks the usual ports on loopback for their models."""
    variables = {name: value.strip() for name, value in environment.items() if value.strip()}
    return [*_with_keys(variables), *_local_servers(variables), *_clouds(variables)]


def _with_keys(variables: Mapping[str, str]) -> Iterator[FoundRoute]:
    for name, preset in PRESETS.items():
        candidates = (*preset.key_variables, *[_ANTHROPIC_BEARER] * (name == "anthropic"))
        if key := next((each for each in candidates if each in variables), None):
            table = {"preset": name, "api_key_env": key}
            if key == _ANTHROPIC_BEARER:
                table["auth"] = "bearer"
            url = variables.get(_URL_VARIABLES.get(name, ""))
            if not url or preset_at(url) == name:
                yield FoundRoute(name, table, f"${key}")
                continue
            # It is a gateway, whose models are not known. Nearly all of those speak chat.
            del table["preset"]
            api = Api.ANTHROPIC_MESSAGES if name == "anthropic" else Api.OPENAI_COMPLETIONS
            table = {"api": api.value, "base_url": url, **table}
            yield FoundRoute(f"{name}-gateway", table, f"${key} and ${_URL_VARIABLES[name]}")


def _clouds(variables: Mapping[str, str]) -> Iterator[FoundRoute]:
    if sign := next((name for name in _AWS_SIGNS if name in variables), None):
        region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION", "us-east-1")
        key = {"api_key_env": sign} if sign == _AWS_SIGNS[0] else {}
        yield FoundRoute("bedrock", {"preset": "bedrock", "region": region, **key}, f"${sign}")
    if project := variables.get("GOOGLE_CLOUD_PROJECT"):
        yield FoundRoute(
            "vertex", {"preset": "vertex", "project": project}, "$GOOGLE_CLOUD_PROJECT"
        )
    if endpoint := variables.get("AZURE_OPENAI_ENDPOINT"):
        url = f"{endpoint.partition('/openai')[0].rstrip('/')}/openai/v1"
        key = {"api_key_env": "AZURE_OPENAI_API_KEY"} if "AZURE_OPENAI_API_KEY" in variables else {}
        yield FoundRoute(
            "azure", {"preset": "azure", "base_url": url, **key}, "$AZURE_OPENAI_ENDPOINT"
        )


def _local_servers(variables: Mapping[str, str]) -> Iterator[FoundRoute]:
    for name, preset in PRESETS.items():
        usual = urlsplit(next(iter(preset.urls.values()))).netloc
        address = _ollama_address(variables) if name == "ollama" else None
        if preset.is_local and (models := _models_at(address or usual)):
            table: dict[str, Any] = {"preset": name, "models": list(models)}
            if address:
                table["base_url"] = f"http://{address}/v1"
            if len(models) == 1 and (window := next(iter(models.values()))):
                table["context_window"] = window
            yield FoundRoute(name, table, f"a server at {address or usual}")


def _ollama_address(variables: Mapping[str, str]) -> str | None:
    host = variables.get("OLLAMA_HOST", "").removeprefix("http://").rstrip("/")
    host = host.replace("0.0.0.0", "127.0.0.1")  # That is where it listens, not where it is.
    return (host if ":" in host else f"{host}:11434") if host else None


def _models_at(address: str) -> dict[str, int]:
    """Returns each chat model's context window, or 0. Whatever else answers there gives none."""
    try:
        connection = HTTPConnection(address, timeout=_PROBE_SECONDS)
        try:
            connection.request("GET", "/v1/models")
            listed = json.loads(connection.getresponse().read(MIB))["data"]
        finally:
            connection.close()
        own = (model for model in listed if model.get("owned_by") != "openai")  # As a gateway says.
        chat = (model for model in own if "embed" not in model["id"].lower())
        return {model["id"]: int(model.get("meta", {}).get("n_ctx", 0)) for model in chat}
    except (OSError, HTTPException, AttributeError, LookupError, TypeError, ValueError):
        return {}
