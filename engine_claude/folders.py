"""Makes the folders from which Claude Code reads its configuration.

A settings file can switch off the sandbox, run commands and redirect model calls. So Claude Code
gets stand-ins for `~/.claude` and for an untrusted workspace's `.claude` folders, which link only
to what is safe there. It also keeps its own state in the first, and so never writes to the user's.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from omniloop.kit.git import folders_up_to_root

PROJECT_NAME = "session"
"""This names the transcripts' folder, which Claude Code would name after the workspace."""

FROM_USER = ("CLAUDE.md", "rules", "commands", "skills", "agents")
# Not "agents", whose definitions can start MCP commands and choose their own permissions.
_FROM_UNTRUSTED_WORKSPACE = ("commands", "skills")


def user_folder() -> Path:
    """Returns the user's own `~/.claude`."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def config_folder(session_folder: Path) -> Path:
    """Returns the stand-in for `~/.claude`."""
    return session_folder / "claude"


def link_user_folder(session_folder: Path) -> Path:
    """Makes or refreshes the stand-in for `~/.claude`, and returns it."""
    stand_in = config_folder(session_folder)
    _link(stand_in, FROM_USER, user_folder())
    return stand_in


def link_workspace(session_folder: Path, cwd: Path) -> Path:
    """Makes the stand-ins for an untrusted workspace anew, and returns the one for `cwd`.

    Claude Code reads each `.claude` from there up to a `.git`, and the nearest of a name wins.
    So the stand-ins are nested as the real folders are, and a `.git` marks the outermost.
    """
    stand_in = session_folder / "workspace"
    if stand_in.exists():
        shutil.rmtree(stand_in)
    (stand_in / ".git").mkdir(parents=True)
    sources = (folder / ".claude" for folder in reversed(folders_up_to_root(cwd)))
    for depth, source in enumerate(it for it in sources if os.access(it, os.X_OK)):
        if depth:
            stand_in /= "inner"
        _link(stand_in / ".claude", _FROM_UNTRUSTED_WORKSPACE, source)
    return stand_in


def _link(stand_in: Path, names: Iterable[str], source: Path) -> None:
    stand_in.mkdir(parents=True, exist_ok=True)
    for name in names:
        link = stand_in / name
        if link.is_symlink():
            link.unlink()
        if os.access(source / name, os.R_OK) and not link.exists():
            link.symlink_to(source / name)
