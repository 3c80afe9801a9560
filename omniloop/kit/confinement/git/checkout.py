"""Finds what a checkout's git folders are, and whether they really are that checkout's."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.git import settings
from omniloop.kit.git import git_folders


class Checkout(NamedTuple):
    """A folder with a `.git` in it. All paths are real."""

    own: str
    common: str
    is_writable: bool
    """Commands may work on a copy of `common`."""
    files_that_run: list[str]
    """Git would run these, or take settings from them. They may not exist, or may be links."""


def read_checkout(root: str) -> Checkout:
    """Reads the checkout whose `.git` is in this folder."""
    folders = git_folders(Path(root)) if os.path.exists(f"{root}/.git") else None
    own, common = map(str, folders or (f"{root}/.git",) * 2)
    try:
        in_force = settings.in_force(own)
        is_writable = _is_its_own(root, own, common, dict(each for _, each in in_force))
    except OSError:
        in_force, is_writable = [], False
    is_writable &= os.path.isfile(f"{own}/HEAD") and not os.path.lexists(f"{common}/reftable")
    is_writable &= all(_is_real_folder(f"{common}/{name}") for name in ("objects", "refs"))
    running = [*settings.files_that_run(in_force, root), f"{common}/hooks"]
    with suppress(OSError):
        running += [hook.path for hook in os.scandir(f"{common}/hooks") if hook.is_symlink()]
    return Checkout(own, common, is_writable, list(dict.fromkeys(running)))


def _is_its_own(root: str, own: str, common: str, values: dict[str, str]) -> bool:
    """A `.git` file can name any repository, so that repository must not be another checkout's."""
    if own != common:
        named = os.fsdecode(no_links.read(f"{own}/gitdir")).strip()
        back = os.path.realpath(os.path.dirname(os.path.join(own, named)))
        return os.path.dirname(own) == f"{common}/worktrees" and back == root
    if own == f"{root}/.git":
        return True
    if worktree := values.get("core.worktree"):
        return os.path.realpath(os.path.join(own, worktree)) == root
    return os.path.basename(own) != ".git" and values.get("core.bare") != "true"


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
