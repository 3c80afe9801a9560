"""Turns a table of paths into bubblewrap's mounts."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from omniloop.kit.confinement.paths import Access, PathTable, is_under, self_and_parents

Words = tuple[str, ...]

EMPTY: Words = ("--tmpfs",)
"""These words, before a path, put an empty and read-only folder there."""

_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_MAX_SIBLINGS = 200


class Mounts(NamedTuple):
    """Two of these differ if a sandbox that was made from one would now be out of date."""

    arguments: list[str]
    inodes: list[int]
    """A mount stays with its file, so a file that has been replaced needs a new one."""


def mounts_for(
    table: PathTable, others: Mapping[str, Words], blank_file: str, own_tmp: Iterable[str] | None
) -> Mounts:
    """Returns the mounts. `others` has the words to put before each of some more paths.

    With `own_tmp`, /tmp is a new folder that shows only the way to those paths.
    """
    words: dict[str, Words] = {}
    for path, access in table.entries.items():
        if access is not Access.HIDDEN and os.path.islink(path):
            if table.access(os.path.dirname(path)) is Access.HIDDEN:
                words[path] = ("--symlink", os.readlink(path))
        elif access is not Access.HIDDEN:
            words[path] = ("--bind-try" if access is Access.WRITE else "--ro-bind-try", path)
    for path, access in table.entries.items():
        if access is Access.HIDDEN and table.access(os.path.dirname(path)) is not Access.HIDDEN:
            if os.path.isdir(path):
                words[path] = EMPTY
            elif not _leave_out(path, table, words):
                words[path] = ("--ro-bind", blank_file)
    words |= others
    for path in list(words):
        _pin_parents(path, table, words)
    sealed = [path for path in words if words[path] == EMPTY]
    if own_tmp is not None and "/tmp" not in words:
        for top in {"/".join(it.split("/")[:3]) for it in own_tmp if it.startswith("/tmp/")}:
            words.setdefault(top, ("--ro-bind-try", top))
        words["/tmp"] = EMPTY
    if os.geteuid() == 0:  # Root needs no capability to change the kernel's settings.
        words["/proc/sys"] = ("--ro-bind", "/proc/sys")
    paths = sorted(words)
    arguments = [word for path in paths for word in (*words[path], path)]
    if "/" in words:  # It must not cover the new /dev and /proc.
        arguments[3:3] = _SYSTEM[3:]
    else:
        arguments[:0] = _SYSTEM
    arguments += [word for path in sealed for word in ("--remount-ro", path)]
    return Mounts(arguments, [_inode(path) for path in paths if not is_under(path, "/proc")])


def _leave_out(file: str, table: PathTable, words: dict[str, Words]) -> bool:
    """Rebuilds a file's folder without it, if that can be done.

    A mount on the file itself would fall off when the file is replaced, as when a key is rotated.
    """
    folder = os.path.dirname(file)
    if words.get(folder) == EMPTY:
        return True
    if table.access(folder) is not Access.READ or folder in ("/", "/tmp"):
        return False
    try:
        siblings = list(os.scandir(folder))
    except OSError:
        return False
    if len(siblings) > _MAX_SIBLINGS:
        return False
    words[folder] = EMPTY
    for sibling in siblings:
        if sibling.is_symlink():
            words[sibling.path] = ("--symlink", os.readlink(sibling))
        elif sibling.path not in table.entries:
            words.setdefault(sibling.path, ("--ro-bind-try", sibling.path))
    return True


def _pin_parents(path: str, table: PathTable, words: dict[str, Words]) -> None:
    """A mount cannot be renamed. Renaming a parent would take the path out of the table."""
    for parent in self_and_parents(os.path.dirname(path)):
        if parent in words or table.access(parent) is not Access.WRITE:
            return
        words[parent] = ("--bind-try", parent)


def _inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0
