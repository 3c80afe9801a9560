"""Finds and imports `claude-agent-sdk`, which may not be installed."""

import importlib
import sys
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_MCP_MODULES = ("", ".server", ".shared", ".shared.memory", ".shared.message", ".types")


def version() -> str:
    """The installed release, or "" if there is none."""
    try:
        return metadata.version("claude-agent-sdk")
    except metadata.PackageNotFoundError:
        return ""


def bundled_cli() -> Path | None:
    """The Claude Code that came with the SDK. One on PATH would be of an untested version."""
    package = find_spec("claude_agent_sdk")
    if package is None or package.origin is None:
        return None
    cli = Path(package.origin).with_name("_bundled") / "claude"
    return cli if cli.is_file() else None


class _Unused:
    def __init_subclass__(cls, **_: object) -> None:
        pass


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Unused


@cache
def load() -> None:
    """Imports the SDK without the `mcp` package, which costs 40 MB and a second of CPU.

    The SDK needs it only to host MCP servers in this process, and we host none.
    """
    names = [] if "mcp" in sys.modules else ["mcp" + suffix for suffix in _MCP_MODULES]
    for name in names:
        sys.modules[name] = _Placeholder(name)
        if "." in name:
            parent, _, leaf = name.rpartition(".")
            setattr(sys.modules[parent], leaf, sys.modules[name])
    try:
        importlib.import_module("claude_agent_sdk._internal.query")
    finally:
        for name in names:
            del sys.modules[name]
