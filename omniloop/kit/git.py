"""Finds the git checkout that a folder is in. It reads files, and never runs git."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MAX_PATH_BYTES = 8192


class GitFolders(NamedTuple):
    """Where git keeps a checkout's state. The two differ only in a linked worktree."""

    own: Path
    """This folder holds the checkout's `HEAD` and index."""
    common: Path
    """This folder holds the objects, branches, hooks and settings that all worktrees share."""


def checkout_root(cwd: Path) -> Path | None:
    """Returns the nearest folder at or above `cwd` that has a `.git`, if there is one."""
    # Unlike `Path.exists`, this does not raise for a folder that we may not enter.
    return next((at for at in (cwd, *cwd.parents) if os.path.exists(at / ".git")), None)  # noqa: PTH110


def folders_up_to_root(cwd: Path) -> list[Path]:
    """Returns `cwd` and its parents up to the checkout's root. Outside a checkout, only `cwd`."""
    folders = [cwd, *cwd.parents]
    return folders[: folders.index(checkout_root(cwd) or cwd) + 1]


def git_folders(cwd: Path) -> GitFolders | None:
    """Returns the real paths of the git folders of the checkout that `cwd` is in, if it is in one.

    In a linked worktree or a submodule, `.git` is a file that names the folder. Whoever can write
    to the checkout can make it name any path, so never grant access because of this result.
    """
    root = checkout_root(cwd)
    return folders_of_repository(root / ".git") if root else None


def folders_of_repository(path: Path) -> GitFolders:
    """Is like `git_folders`, given a git folder or the `.git` file that names one."""
    own = _real(path.parent / (_text(path).removeprefix("gitdir:").strip() or path.name))
    return GitFolders(own, _real(own / _text(own / "commondir").strip()))


def _real(path: Path) -> Path:
    # Unlike `Path.resolve`, this does not raise for a loop of links.
    return Path(os.path.realpath(path))


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fsdecode(file.read(_MAX_PATH_BYTES).partition(b"\0")[0])
    return ""
