"""Finds `claude-agent-sdk`, which may not be installed, and the Claude Code that it holds.

The service never imports the SDK. That would also import `mcp`, which takes the service past its
memory target, and all that we need of it is the small protocol in `control`.
"""

from importlib import metadata
from importlib.util import find_spec
from pathlib import Path


def version() -> str:
    """Returns the installed release, or "" if there is none."""
    try:
        return metadata.version("claude-agent-sdk")
    except metadata.PackageNotFoundError:
        return ""


def bundled_cli() -> Path | None:
    """Returns the SDK's own Claude Code. One on PATH would be of an untested version."""
    package = find_spec("claude_agent_sdk")
    if package is None or package.origin is None:
        return None
    cli = Path(package.origin).with_name("_bundled") / "claude"
    return cli if cli.is_file() else None
