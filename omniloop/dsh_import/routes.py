"""dsh's `llm-pi-ai` providers as tables of omniloop.toml, which refer to their keys."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
import tomli_w

from omniloop.config import parse_config
from omniloop.config.key_files import named_keys, read_yaml
from omniloop.content.text import well_formed
from omniloop.dsh_import.outcome import Outcome, Status
from omniloop.errors import OmniloopError
from omniloop.home import make_folder, read_text
from omniloop.kit.redaction import Redactor, is_secret_name
from omniloop.vocabulary import Api

_PLUGIN = "llm-pi-ai"
_URL_WITH_LOGIN = re.compile(r"[^/]*//[^/]*@")
_OAUTH_TOKENS = ("access", "refresh")
_TAKEN = {"api", "baseURL", "apiKeyEnv", "models", "headers", "displayName"}


class _Known(NamedTuple):
    """What dsh fills in for a provider of its catalogue."""

    api: Api
    base_url: str
    key_name: str


_CATALOGUE = {
    "anthropic": _Known(Api.ANTHROPIC_MESSAGES, "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": _Known(Api.OPENAI_RESPONSES, "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "amazon-bedrock": _Known(Api.BEDROCK, "", "AWS_BEARER_TOKEN_BEDROCK"),
    "deepseek": _Known(Api.OPENAI_COMPLETIONS, "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "groq": _Known(Api.OPENAI_COMPLETIONS, "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "together": _Known(Api.OPENAI_COMPLETIONS, "https://api.together.ai/v1", "TOGETHER_API_KEY"),
    "xai": _Known(Api.OPENAI_RESPONSES, "https://api.x.ai/v1", "XAI_API_KEY"),
    "moonshotai": _Known(Api.OPENAI_COMPLETIONS, "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "openrouter": _Known(
        Api.OPENAI_COMPLETIONS, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"
    ),
}


class _Model(msgspec.Struct, rename="camel"):
    id: str
    context_window: int = 0
    max_tokens: int = 0


class _Provider(msgspec.Struct, rename="camel"):
    api: str = ""
    base_url: str = msgspec.field(default="", name="baseURL")
    api_key_env: str = ""
    models: list[_Model] = []
    headers: dict[str, str] = {}
    child_env: dict[str, str] = {}


def _key_files(home: Path) -> list[Path]:
    """The files in which dsh looks for keys, the strongest first."""
    return [path for path in (home / ".credentials.yaml", home / ".env") if path.is_file()]


def redactor_for(home: Path) -> Redactor:
    """One that knows the home's secrets. `import_routes` reports a file that cannot be read."""
    redactor = Redactor()
    key_names = set()
    for path in _settings_files(home):
        with suppress(OmniloopError):
            for settings in _providers_in(path).values():
                for name, text in _texts_in(settings):
                    if name == "apiKeyEnv":
                        key_names.add(text)
                    else:
                        redactor.learn_named(_query(text) if name == "baseURL" else {name: text})
    for path in _key_files(home):
        with suppress(OmniloopError):
            keys = named_keys(path)
            redactor.learn_named(keys)
            redactor.learn(*(keys.get(name, "") for name in key_names))
            if path.suffix == ".yaml":
                redactor.learn(*keys.values())
                for name, text in _texts_in(read_yaml(path)):
                    if is_secret_name(name) or name in _OAUTH_TOKENS:
                        redactor.learn(text)
    redactor.learn(*(os.environ.get(name, "") for name in key_names))
    return redactor


def import_routes(home: Path, config_file: Path, *, dry_run: bool) -> Iterator[Outcome]:
    """Appends the routes that the config lacks. It changes none that it has."""
    text = read_text(config_file) if config_file.exists() else ""
    seen: list[tuple[str, object]] = []
    for path in _settings_files(home):
        try:
            providers = _providers_in(path)
        except OmniloopError as error:
            yield Outcome(Status.SKIPPED, str(path.relative_to(home)), [str(error)])
            continue
        for name, settings in providers.items():
            if (name, settings) in seen:  # Several profiles often have the same route.
                continue
            seen.append((name, settings))
            try:
                table, remarks = _table(home, name, settings)
                addition = _addition(text, config_file, name, table)
            except OmniloopError as error:
                yield Outcome(Status.SKIPPED, name, [str(error), f"It is in {path}."])
                continue
            if addition and not dry_run:
                make_folder(config_file.parent)
                with config_file.open("a", encoding="utf-8") as file:
                    file.write(addition)
            text += addition
            yield Outcome(Status.IMPORTED if addition else Status.PRESENT, name, remarks)


def _settings_files(home: Path) -> list[Path]:
    paths = (home / "settings.yaml", *sorted(home.glob("profiles/*/cordis.patch.yml")))
    return [path for path in paths if path.exists()]


def _texts_in(document: object) -> Iterator[tuple[str, str]]:
    """Each string in nested mappings, with its key."""
    tables, seen = [document], set()
    while tables:
        if isinstance(table := tables.pop(), dict) and id(table) not in seen:
            seen.add(id(table))  # YAML can name one mapping many times.
            tables += table.values()
            yield from ((name, text) for name, text in table.items() if isinstance(text, str))


def _query(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.partition("?")[2]))


def _providers_in(path: Path) -> dict[str, object]:
    """settings.yaml has a key for each plugin. A profile has a list of patches."""
    document = read_yaml(path)
    if isinstance(document, dict):
        document = [{"id": _PLUGIN, "config": document.get(_PLUGIN)}]
    providers: dict[str, object] = {}
    for patch in document if isinstance(document, list) else ():
        match patch:
            case {"id": plugin, "config": {"providers": dict(found)}} if plugin == _PLUGIN:
                providers |= found
            case {"id": plugin, "config": {"providers": found}} if (
                plugin == _PLUGIN and found != ""
            ):
                raise OmniloopError("Its providers are not a plain mapping.")
    return providers


def _table(home: Path, name: str, settings: object) -> tuple[dict[str, Any], list[str]]:
    """The route's table, and what it leaves out."""
    try:
        provider = msgspec.convert(settings or {}, _Provider, strict=False)
    except msgspec.ValidationError as error:
        raise OmniloopError(f"{error}.") from None
    known = _CATALOGUE.get(name)
    if not (known or (provider.api and provider.base_url)):
        # A guess would send its key to another provider.
        raise OmniloopError("It has no `api` and `baseURL`, and omniloop does not know its own.")
    url = provider.base_url
    if _URL_WITH_LOGIN.match(url) or any(map(is_secret_name, _query(url))):
        raise OmniloopError("Its baseURL holds a password or a key.")
    windows = (model.context_window for model in provider.models)
    output_limits = (model.max_tokens for model in provider.models)
    table: dict[str, Any] = {
        "api": provider.api or (known and known.api.value),
        "base_url": provider.base_url or (known and known.base_url),
        "region": provider.child_env.get("AWS_REGION") or provider.headers.pop("AWS_REGION", ""),
        "models": [model.id for model in provider.models],
        # A route has one of each, so it takes the least.
        "context_window": min(filter(None, windows), default=0),
        "max_output_tokens": min(filter(None, output_limits), default=0),
        "headers": {k: v for k, v in provider.headers.items() if not is_secret_name(k)},
    }
    remarks = [
        f"Its header {header} may hold a key, and was not copied."
        for header in filter(is_secret_name, provider.headers)
    ]
    if isinstance(settings, dict) and (ignored := sorted(settings.keys() - _TAKEN)):
        remarks.append(f"Left out: {', '.join(ignored)}.")
    if key_name := provider.api_key_env or (known and known.key_name):
        table |= _key_reference(home, key_name)
        if "api_key_env" in table and key_name not in os.environ:
            remarks.append(f"dsh's home has no {key_name}. Set that variable for the router.")
    return {key: value for key, value in table.items() if value}, remarks


def _key_reference(home: Path, key_name: str) -> dict[str, str]:
    for path in _key_files(home):
        if named_keys(path).get(key_name):
            return {"api_key_file": str(path), "api_key_name": key_name}
    return {"api_key_env": key_name}


def _addition(text: str, config_file: Path, name: str, table: dict[str, Any]) -> str:
    """What to append to the config's text, or "" if it has this very route."""
    addition = well_formed(tomli_w.dumps({"providers": {name: table}}))
    wanted = parse_config(addition, config_file, "As a route").providers[name]
    present = parse_config(text, config_file).providers.get(name)
    if present is None:
        parse_config(f"{text}\n{addition}", config_file)
        return f"\n{addition}"
    if present != wanted:
        raise OmniloopError(f"{config_file.name} has another route of this name.")
    return ""
