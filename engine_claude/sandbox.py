"""Configures Claude Code's own sandbox, which confines shell commands and nothing else."""

import os
import sys
from pathlib import Path

from omniloop import v1
from omniloop.install import cli_command, programs
from omniloop.kit.driver import SessionSpec
from omniloop.kit.git import git_folders
from omniloop.kit.native import Json
from omniloop.kit.sandbox import bubblewrap_problem
from omniloop.vocabulary import Sandbox

BACKEND = "seatbelt" if sys.platform == "darwin" else "bubblewrap"

# The sandbox lets every command write to these, if they exist.
_OPEN_BY_DEFAULT = ("/tmp/claude", "~/.npm/_logs", "~/.claude/debug")
_ONLY_UNCONFINED = "Claude Code can run only with danger-full-access here"


def settings(spec: SessionSpec) -> Json:
    """Returns the `sandbox` table of the session's settings."""
    if spec.sandbox is Sandbox.DANGER_FULL_ACCESS:
        return {"enabled": False}
    return {
        "enabled": True,
        "failIfUnavailable": True,  # or it would warn, and run commands unconfined
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": spec.ask,
        "filesystem": {"denyWrite": [str(folder) for folder in _closed_folders(spec)]},
    }


def _closed_folders(spec: SessionSpec) -> list[Path]:
    """Lists the folders that the sandbox would open by itself, and that the mode does not grant."""
    defaults = [Path(os.path.realpath(Path(name).expanduser())) for name in _OPEN_BY_DEFAULT]
    if spec.sandbox is Sandbox.READ_ONLY:
        return [spec.cwd, *_main_repository(spec.cwd), *defaults]
    # A denial outranks a grant, so none may overlap the workspace.
    return [it for it in defaults if not (it.is_relative_to(spec.cwd) or it in spec.cwd.parents)]


def _main_repository(cwd: Path) -> list[Path]:
    """Finds the git folder that the sandbox opens for a linked worktree, so that commits work.

    Claude Code goes up from `worktrees/NAME`, whatever the `commondir` there says.
    """
    git = git_folders(cwd)
    return [git.own.parents[1]] if git and git.own.parent.name == "worktrees" else []


def policy(spec: SessionSpec) -> Json:
    """Returns the managed `sandbox` table, which keeps a workspace's settings from widening it.

    Claude Code ignores them if no command may leave the sandbox, or else under this one policy.
    """
    may_leave = spec.ask and spec.sandbox is not Sandbox.DANGER_FULL_ACCESS
    return {"network": {"allowManagedDomainsOnly": True}} if may_leave else {}


def problem() -> v1.Problem | None:
    """Says why the sandbox cannot work on this machine, if it cannot. Call it in a thread."""
    if BACKEND == "seatbelt":
        return None
    found = bubblewrap_problem("--unshare-net")
    if found is None and programs.find(programs.SOCAT) is None:
        found = v1.Problem(message="socat is not installed.", fix=cli_command("install", "sandbox"))
    if found is not None:
        found.message = f"{_ONLY_UNCONFINED}: {found.message}"
    return found
