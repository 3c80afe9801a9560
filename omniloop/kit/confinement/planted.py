"""Disarms what a command has put where no mount could stop it, since nothing was there before.

Nothing is deleted. A file that would run gets another name, so that the user can take it back.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.git import settings
from omniloop.kit.confinement.workspace_search import Kind
from omniloop.kit.git import folders_of_repository
from omniloop.kit.serving.fingerprint import fingerprint_of

_SUFFIX = ".blocked"


def state_of(path: str, kind: Kind) -> object:
    """Returns a value that differs if what would run at this path has changed."""
    if kind is Kind.LINKED_TEXT:
        return os.path.realpath(path)
    if kind is Kind.SETTINGS:
        link = os.readlink(path) if os.path.islink(path) else ""
        return link or fingerprint_of([Path(path)]) or os.lstat(path).st_ctime_ns
    own, common = _git_folders(path)
    parts = (f"{own}/config.worktree", f"{common}/config", f"{common}/hooks")
    return own, common, fingerprint_of(map(Path, parts)) or object()


def set_aside(path: str) -> str:
    """Renames a path, and returns the words that say so."""
    names = (f"{path}{number or ''}{_SUFFIX}" for number in count())
    new = next(name for name in names if not os.path.lexists(name))
    no_links.rename(path, os.path.basename(new))
    return (
        f"{path} was renamed to {os.path.basename(new)}, since only an approved call may make it."
    )


def disarm_repository(
    path: str, is_writable: Callable[[str], bool], is_protected: Callable[[str], bool]
) -> Iterator[str]:
    """Takes the hooks, and each setting that could run a program, out of a new repository."""
    own, common = _git_folders(path)
    if is_protected(own) and is_protected(common) and os.path.isdir(own):
        return
    if not (is_writable(own) and is_writable(common) and os.path.isdir(own)):
        is_pointer = own != path
        yield set_aside(path if is_pointer else f"{path}/commondir")
        return
    for config in (f"{common}/config", f"{own}/config.worktree"):
        yield from _disarm_config(config, is_writable)
    if os.path.islink(hooks := f"{common}/hooks"):
        yield set_aside(hooks)
    elif os.path.isdir(hooks):
        with suppress(PermissionError):
            names = os.listdir(hooks)
            yield from (set_aside(f"{hooks}/{name}") for name in names if "." not in name)
            return
        yield set_aside(hooks)


def _git_folders(path: str) -> tuple[str, str]:
    own, common = folders_of_repository(Path(path))
    return str(own), str(common)


def _disarm_config(path: str, is_writable: Callable[[str], bool]) -> Iterator[str]:
    def is_harmless(setting: settings.Setting) -> bool:
        if setting.key == "core.worktree":  # A submodule has this.
            return is_writable(os.path.realpath(os.path.join(os.path.dirname(path), setting.value)))
        return setting.is_harmless

    if not os.path.lexists(path):
        return
    try:
        found = settings.parse(no_links.read(path))
    except OSError:
        yield set_aside(path)
        return
    if keys := [setting.key for setting in found if not is_harmless(setting)]:
        set_aside(path)
        no_links.remove(f"{path}.lock")
        with no_links.replacing(path) as file:
            file.write(os.fsencode("".join(map(str, filter(is_harmless, found)))))
        yield f"{', '.join(keys)} was taken out of {path}, since only an approved call may set it."
