"""The details of well-known providers, which `preset = "NAME"` stands for in a route."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from omniloop.vocabulary import Api, Auth

_MESSAGES, _RESPONSES, _CHAT = Api.ANTHROPIC_MESSAGES, Api.OPENAI_RESPONSES, Api.OPENAI_COMPLETIONS
_KEY_SOURCES = ("api_key_env", "api_key_file", "api_key_command")
_VERTEX = "https://{vertex_host}/v1/projects/{project}/locations/{region}/publishers"
_VERTEX_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
_AZURE = "https://{resource}.openai.azure.com/openai/v1"


@dataclass(frozen=True)
class Preset:
    """One provider. The first of its `urls`, `key_variables` and `models` is the default."""

    urls: Mapping[Api, str]
    key_variables: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """These are suggestions. A session may name any model."""
    is_local: bool = False
    """It runs on the user's own machine, so its models cost nothing."""


def _local(port: int) -> Preset:
    origin = f"http://127.0.0.1:{port}"
    urls = {_CHAT: f"{origin}/v1", _RESPONSES: f"{origin}/v1", _MESSAGES: origin}
    return Preset(urls, is_local=True)


PRESETS = {
    "anthropic": Preset(
        {_MESSAGES: "https://api.anthropic.com"},
        ("ANTHROPIC_API_KEY",),
        ("claude-sonnet-5-5", "claude-opus-5-5"),
    ),
    "openai": Preset(
        dict.fromkeys((_RESPONSES, _CHAT), "https://api.openai.com/v1"),
        ("OPENAI_API_KEY",),
        ("gpt-5.5", "gpt-5.4-mini"),
    ),
    "google": Preset(
        {Api.GOOGLE: "https://generativelanguage.googleapis.com/v1beta"},
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("gemini-3.5-flash", "gemini-3.1-pro-preview"),
    ),
    "deepseek": Preset(
        {_CHAT: "https://api.deepseek.com", _MESSAGES: "https://api.deepseek.com/anthropic"},
        ("DEEPSEEK_API_KEY",),
        ("deepseek-flash", "deepseek-v4-pro"),
    ),
    "openrouter": Preset(
        {_CHAT: "https://openrouter.ai/api/v1", _MESSAGES: "https://openrouter.ai/api"},
        ("OPENROUTER_API_KEY",),
        ("anthropic/claude-sonnet-4.6", "deepseek/deepseek-v4-pro"),
    ),
    "xai": Preset(
        dict.fromkeys((_CHAT, _RESPONSES), "https://api.x.ai/v1"), ("XAI_API_KEY",), ("grok-4.3",)
    ),
    "groq": Preset(
        {_CHAT: "https://api.groq.com/openai/v1"}, ("GROQ_API_KEY",), ("openai/gpt-oss-120b",)
    ),
    "cerebras": Preset(
        {_CHAT: "https://api.cerebras.ai/v1"}, ("CEREBRAS_API_KEY",), ("gpt-oss-120b",)
    ),
    "moonshot": Preset({_CHAT: "https://api.moonshot.ai/v1"}, ("MOONSHOT_API_KEY",), ("kimi-k3",)),
    "together": Preset({_CHAT: "https://api.together.ai/v1"}, ("TOGETHER_API_KEY",)),
    "ollama": _local(11434),
    "llama.cpp": _local(8080),
    "lm-studio": _local(1234),
    "bedrock": Preset(
        {Api.BEDROCK: "https://bedrock-runtime.{region}.amazonaws.com"},
        models=("global.anthropic.claude-sonnet-5-5",),
    ),
    "vertex": Preset({Api.GOOGLE: f"{_VERTEX}/google", _MESSAGES: f"{_VERTEX}/anthropic"}),
    "azure": Preset(dict.fromkeys((_RESPONSES, _CHAT), _AZURE)),
}


def expand_preset(table: Mapping[str, Any]) -> dict[str, Any]:
    """Fills in what a route's preset stands for. It raises `ValueError` if it cannot."""
    name = str(table["preset"]).strip().lower()
    if name not in PRESETS:
        raise ValueError(f"there is no preset {name!r} (choose from {', '.join(PRESETS)})")
    preset, has_key = PRESETS[name], any(source in table for source in _KEY_SOURCES)
    filled: dict[str, Any] = {"api": next(iter(preset.urls)).value}
    if name == "vertex":
        filled |= {"region": "global", "auth": "bearer" if has_key else Auth.GOOGLE.value}
    elif name == "azure":
        filled["auth"] = (Auth.AZURE_KEY if has_key else Auth.ENTRA).value
    elif name == "openrouter":
        filled["auth"] = "bearer"
    if preset.key_variables and not has_key:
        filled["api_key_env"] = preset.key_variables[0]
    filled |= {**table, "preset": name}
    return filled if "base_url" in filled else {**filled, "base_url": _url(name, filled)}


def preset_at(base_url: str) -> str:
    """Returns the name of the preset whose provider is at this URL, or "" if there is none."""
    host = urlsplit(base_url).netloc
    for name, preset in PRESETS.items():
        if not preset.is_local and any(
            urlsplit(url).netloc == host for url in preset.urls.values()
        ):
            return name
    return ""


def _url(name: str, table: Mapping[str, Any]) -> str:
    urls = PRESETS[name].urls
    if table["api"] not in list(urls):
        raise ValueError(f"the preset {name} has only these APIs: {', '.join(urls)}")
    region = str(table.get("region", "us-east-1"))
    vertex_host = _VERTEX_HOSTS.get(region, f"{region}-aiplatform") + ".googleapis.com"
    try:
        return urls[table["api"]].format_map(
            {**table, "region": region, "vertex_host": vertex_host}
        )
    except KeyError as missing:
        raise ValueError(f"the preset {name} needs the key {missing.args[0]}") from None
