"""Defines `omniloop init`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import tomlkit

from omniloop.cli.found_routes import FoundRoute, find_routes
from omniloop.cli.output import print_table
from omniloop.cli.printable import one_line
from omniloop.cli.router import connect
from omniloop.cli.screen import Piece, Screen
from omniloop.config import config_path, load_config
from omniloop.config.editing import editing, named_tables
from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.permissions import ALL_REGISTRIES

_NOTHING_FOUND = (
    "Found no provider's key and no local server. Set a variable such as ANTHROPIC_API_KEY, "
    "OPENAI_API_KEY, DEEPSEEK_API_KEY or OPENROUTER_API_KEY, or start Ollama, llama.cpp or "
    "LM Studio. Then run this again."
)


class _Setting(NamedTuple):
    table: str
    key: str
    value: object
    effect: str


_SAFE_SETTINGS = (
    _Setting("router", "strict_routes", True, "no session uses an agent's own login"),
    _Setting(
        "permissions", "network", [ALL_REGISTRIES], "a sandbox reaches only package registries"
    ),
    _Setting("permissions", "hide_credentials", True, "a sandbox hides your keys and logins"),
)


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Write the routes without asking.")
def init(yes: bool) -> None:
    """Find your keys and local servers, and write a route for each.

    It changes no route that the config already has, and copies no key. If there is no default
    model yet, it sets one. It also writes the safe settings that the config does not mention.
    """
    home = find_home()
    path = config_path(home)
    present = load_config(home).providers if path.exists() else {}
    found = find_routes(os.environ)
    if not found:
        raise OmniloopError(_NOTHING_FOUND)
    new = [route for route in found if route.name not in present]
    with Screen() as screen:
        rows: list[list[Piece]] = [
            [(route.name, "accent"), route.evidence, "new" if route in new else "in the config"]
            for route in found
        ]
        print_table(screen, ("route", "found by", "state"), rows)
    if not new:
        return
    if not yes:
        if not sys.stdin.isatty():
            raise OmniloopError("Nobody can confirm, as there is no terminal. Add --yes.")
        if not click.confirm(f"Write the new routes to {path}?", default=True, err=True):
            return
    settings = _write(path, new)
    with connect() as router:
        router.screen.out(one_line(f"Wrote {path}."))
        for setting in settings:
            router.screen.out(f"It sets {setting.key}, so {setting.effect}.")
        model = next((route.first_model for route in new if route.first_model), "")
        if model and router.home and not router.client.get_settings().default_model:
            router.client.update_settings(default_model=model)
            router.screen.out(one_line(f"The default model is {model}."))
        router.screen.out("To try each route, run: ", ("omniloop doctor --call", "strong"))


def _write(path: Path, routes: Sequence[FoundRoute]) -> list[_Setting]:
    """Adds the routes, and keeps the rest as it was typed. Returns the safe settings it added."""
    with editing(path, "A route that was found") as document:
        added = [it for it in _SAFE_SETTINGS if it.key not in document.get(it.table, ())]
        for setting in added:
            document.setdefault(setting.table, tomlkit.table())[setting.key] = setting.value
        for route in routes:
            named_tables(document, "providers")[route.name] = route.table
    return added
