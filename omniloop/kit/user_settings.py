"""The hooks and MCP servers that a user has set up for an agent, which run only by their choice."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from omniloop.failures import Code
from omniloop.kit.driver import EngineError, SessionSpec
from omniloop.kit.native import Json
from omniloop.kit.reports import Notice


class UserSettings(NamedTuple):
    """Both are in the agent's own form."""

    hooks: Json
    mcp_servers: Json


NO_SETTINGS = UserSettings({}, {})


def read_table(path: Path, parse: Callable[[str], Any]) -> Json:
    """Returns a file's settings, or none if it is missing or empty. It may raise `EngineError`."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return dict(parse(text)) if text.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError):  # A parser's own words could quote a key.
        raise EngineError(Code.ENGINE_ERROR, f"Cannot read the settings in {path}.") from None


def settings_for(
    spec: SessionSpec, read: Callable[[], UserSettings]
) -> tuple[UserSettings, list[Notice]]:
    """Returns those that a session runs, and for a new one that does not, a notice that says so."""
    if spec.trust_user_settings:
        return read(), []
    try:
        found = NO_SETTINGS if spec.native_ref else read()
    except EngineError:
        return NO_SETTINGS, []  # The session does not depend on them.
    parts = ["hooks"] * bool(found.hooks) + ["MCP servers"] * bool(found.mcp_servers)
    words = f"The {' and '.join(parts)} in your own settings run only with trust_user_settings."
    return NO_SETTINGS, [Notice("warning", words)] if parts else []
