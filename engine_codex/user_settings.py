"""Reads the hooks and the MCP servers in the user's own Codex settings."""

import json
import tomllib

from engine_codex.home import users_home
from omniloop.kit.native import Json
from omniloop.kit.user_settings import UserSettings, read_table


def read() -> UserSettings:
    """Raises `EngineError` if a file cannot be read."""
    config = read_table(users_home() / "config.toml", tomllib.loads)
    hooks: Json = {}
    for table in (config, read_table(users_home() / "hooks.json", json.loads)):
        for event, entries in table.get("hooks", {}).items():
            if isinstance(entries, list):  # The table also has Codex's notes on trust.
                hooks[event] = [*hooks.get(event, ()), *entries]
    return UserSettings(hooks, config.get("mcp_servers", {}))
