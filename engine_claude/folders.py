"""The folders that Claude Code reads its configuration from.

A settings file can switch off the sandbox, run commands and redirect model calls. So Claude Code
gets stand-ins for `~/.claude` and for an untrusted workspace's `.claude`, which link only to
what is safe there. It also keeps its own state in the first, and so never writes to the user's.
"""

import os
from collections.abc import Iterable
from pathlib import Path

PROJECT_NAME = "session"
"""The transcripts' folder. By default it would be named after the workspace."""

FROM_USER = ("CLAUDE.md", "rules", "commands", "skills", "agents")
# Not "agents", whose definitions can start MCP commands and choose their own permissions.
_FROM_UNTRUSTED_WORKSPACE = ("commands", "skills")


def user_folder() -> Path:
    """The user's own `~/.claude`."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def config_folder(session_folder: Path) -> Path:
    """The stand-in for `~/.claude`."""
    return session_folder / "claude"


def link_user_folder(session_folder: Path) -> Path:
    """Makes or refreshes `config_folder`."""
    stand_in = config_folder(session_folder)
    _link(stand_in, FROM_USER, [user_folder()])
    return stand_in


def link_workspace(session_folder: Path, cwd: Path) -> Path:
    """Makes or refreshes the stand-in for the root of an untrusted workspace."""
    stand_in = session_folder / "workspace"
    folders = [cwd, *cwd.parents]
    depth = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    sources = [folder / ".claude" for folder in folders[: depth + 1]]
    _link(stand_in / ".claude", _FROM_UNTRUSTED_WORKSPACE, sources)
    return stand_in


def _link(stand_in: Path, names: Iterable[str], sources: list[Path]) -> None:
    """Links each name to the first source that has it."""
    stand_in.mkdir(parents=True, exist_ok=True)
    for name in names:
        link = stand_in / name
        if link.is_symlink():
            link.unlink()
        targets = [source / name for source in sources if os.access(source / name, os.R_OK)]
        if targets and not link.exists():
            link.symlink_to(targets[0])
