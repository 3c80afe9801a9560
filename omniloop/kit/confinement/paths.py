"""Says what tools may do with each path. Mounts and the file tools' checks both follow it."""

import os
from collections.abc import Iterable, Iterator
from enum import IntEnum

_MAX_LINKS = 40


class Access(IntEnum):
    """What tools may do with a path."""

    HIDDEN = 0
    READ = 1
    WRITE = 2


class PathTable:
    """Maps real paths to their access. The nearest entry above a path decides, or else READ."""

    def __init__(self) -> None:
        self.entries: dict[str, Access] = {}

    def access(self, path: str) -> Access:
        """Returns what tools may do with a real path."""
        for at in self_and_parents(path):
            if at in self.entries:
                return self.entries[at]
        return Access.READ

    def set(self, paths: Iterable[str], access: Access) -> None:
        """Gives real paths an entry."""
        self.entries |= dict.fromkeys(paths, access)

    def protect(self, paths: Iterable[str]) -> None:
        """Makes real paths read-only if they were writable. It never shows what is hidden."""
        self.set([path for path in paths if self.access(path) is Access.WRITE], Access.READ)

    def hides(self, path: str) -> bool:
        """Tells whether any absolute path leads to what a tool outside the sandbox may not read."""
        real = resolve(path)
        return real == "/proc" or self.access(real) is Access.HIDDEN

    def hides_any_under(self, folder: str) -> bool:
        """Tells whether a hidden path lies in this folder, at any depth."""
        hidden = (path for path, access in self.entries.items() if access is Access.HIDDEN)
        return any(is_under(path, folder) for path in hidden)


def self_and_parents(path: str) -> Iterator[str]:
    """Yields an absolute path, and each folder above it."""
    while path != "/":
        yield path
        path = path.rpartition("/")[0] or "/"
    yield path


def is_under(path: str, folder: str) -> bool:
    """Tells whether a path is this folder, or in it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def existing(paths: Iterable[str]) -> list[str]:
    """Returns the real path of each that exists."""
    return [os.path.realpath(path) for path in paths if os.access(path, os.F_OK)]


def with_real_folder(path: str) -> str:
    """Follows the links in all of an absolute path but its last part."""
    folder, name = os.path.split(os.path.normpath(path))
    return os.path.join(os.path.realpath(folder), name)


def real_forms(path: str | os.PathLike[str]) -> list[str]:
    """Some tools drop ".." before they follow links, and the kernel does so after."""
    text = os.fspath(path).replace("\0", "")
    return list(dict.fromkeys(map(resolve, (text, os.path.normpath(text)))))


def resolve(path: str) -> str:
    """Follows an absolute path's links, but stops at /proc, where they differ for each process."""
    at, waiting, links = "/", path.split("/")[::-1], 0
    while waiting and at != "/proc":
        step = os.path.normpath(os.path.join(at, waiting.pop()))
        if links < _MAX_LINKS and os.path.islink(step):
            target, links = os.readlink(step), links + 1
            waiting += target.split("/")[::-1]
            at = "/" if target.startswith("/") else at
        else:
            at = step
    return at
