"""Searches writable folders for the files that git or an agent would later run or obey."""

import os
import time
from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from omniloop.limits import MAX_SCANNED_FOLDERS

AGENT_SETTINGS = (
    *(".claude", ".codex", ".pi", ".mcp.json"),
    *(".opencode", "opencode.json", "opencode.jsonc", ".qwen"),
)

# Packages carry their authors' settings, but nobody starts an agent in one.
_DEPENDENCIES = ("/node_modules/", "/site-packages/", "/vendor/")
_BULK_OF_GIT = {"objects", "refs", "logs", "hooks", "lfs"}
_CLOCK_TICK_NS = 50_000_000


class Kind(Enum):
    """What a found path is."""

    SETTINGS = auto()
    """An agent's settings, as a file, a folder or a link."""
    CHECKOUT = auto()
    """A `.git`, as a file, a folder or a link."""
    REPOSITORY = auto()
    """A folder with any other name that git would take for a repository."""
    LINKED_TEXT = auto()
    """A link with a name like that of an instruction file, which an agent reads unconfined."""


class _Folder(NamedTuple):
    changed_at: int
    subfolders: list[str]
    found: list[tuple[str, Kind]]


class Search:
    """Searches many times, and reads only the folders that have changed since the last."""

    def __init__(self) -> None:
        self.is_cut_short = False
        self._folders: dict[str, _Folder] = {}

    def run(self, roots: Iterable[str], skipped: set[str]) -> dict[str, Kind]:
        """Returns what it finds, from the top down. It does not enter the `skipped` folders."""
        waiting, seen, found = deque(roots), dict[str, _Folder](), dict[str, Kind]()
        settled_before = time.time_ns() - _CLOCK_TICK_NS
        while waiting and len(seen) < MAX_SCANNED_FOLDERS:
            if (path := waiting.popleft()) in seen or path in skipped:
                continue
            try:
                changed_at = os.lstat(path).st_ctime_ns
                folder = self._folders.get(path)
                if folder is None or folder.changed_at != changed_at:
                    # A second change within one tick of the clock would leave the time as it is.
                    folder = _read(path, changed_at if changed_at < settled_before else 0)
            except OSError:
                continue
            seen[path] = folder
            found.update(folder.found)
            waiting += folder.subfolders
        self._folders, self.is_cut_short = seen, bool(waiting)
        return found


def _read(path: str, changed_at: int) -> _Folder:
    start = path.rstrip("/") + "/"
    try:
        entries = list(os.scandir(path))
        names = {entry.name for entry in entries}
    except PermissionError:  # Programs can still open a name that they know.
        known = (*AGENT_SETTINGS, ".git", "HEAD", "objects", "refs", "commondir")
        entries, names = [], {name for name in known if os.path.lexists(start + name)}
    found = [(start + ".git", Kind.CHECKOUT)] if ".git" in names else []
    is_git = "HEAD" in names and ("commondir" in names or {"objects", "refs"} <= names)
    if is_git and not path.endswith("/.git"):
        found.append((path, Kind.REPOSITORY))
    if not any(part in start for part in _DEPENDENCIES):
        found += [(start + name, Kind.SETTINGS) for name in AGENT_SETTINGS if name in names]
        links = (it.path for it in entries if it.is_symlink() and it.name.lower().endswith(".md"))
        found += [(link, Kind.LINKED_TEXT) for link in links]
    subfolders = [
        entry.path
        for entry in entries
        if entry.is_dir(follow_symlinks=False) and not (is_git and entry.name in _BULK_OF_GIT)
    ]
    return _Folder(changed_at, subfolders, found)
