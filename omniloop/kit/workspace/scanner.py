"""Takes snapshots of a folder, and reads only the files that have changed since the last."""

import os
import re
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from hashlib import sha1
from pathlib import Path
from tempfile import TemporaryDirectory

from omniloop.kit.confinement.git.program import GitError, GitTimeoutError
from omniloop.kit.workspace.record import Snapshot
from omniloop.kit.workspace.store import Store
from omniloop.kit.workspace.trees import UNSTORED, ignore_files
from omniloop.kit.workspace.users_git import UsersGit
from omniloop.kit.workspace.writing import DRAFT_NAME, write
from omniloop.limits import (
    MAX_SNAPSHOT_BYTES,
    MAX_SNAPSHOT_FILE_BYTES,
    MAX_SNAPSHOT_FILES,
    MAX_SNAPSHOT_LISTING_SECONDS,
    MIB,
)

_NO_OBJECT = b"0" * 40
# With more files than this, one pack is much faster to write than a file for each.
_PACKED_FROM = 200


class TooLargeError(OSError):
    """The folder is past a limit. Trying again would not help."""


class Scanner:
    """Keeps one index in step with one folder. The `hidden` paths stay out of it."""

    def __init__(self, store: Store, index: Path, root: str, hidden: Sequence[str]) -> None:
        self._store = store
        self._index = index
        self._root = root
        self._hidden = [os.path.relpath(path, root) for path in hidden]
        self._users = UsersGit(root) if os.path.lexists(f"{root}/.git") else None

    def snapshot(self) -> Snapshot:
        """Stores the files as they are now. Once a file is in, a later rule does not ignore it."""
        Path(f"{self._index}.lock").unlink(missing_ok=True)
        try:
            return self._snapshot()
        except GitError:  # A file has changed as it was read, or a seed has named a lost object.
            with suppress(GitError):
                return self._snapshot()
            self._store.seed_for(self._root).unlink(missing_ok=True)
            self._index.unlink(missing_ok=True)
            return self._snapshot()

    def ignored_in(self, tree: str) -> set[str]:
        """Lists the last snapshot's files that the rules of another snapshot ignore."""
        with TemporaryDirectory(dir=self._store.folder) as rules:
            write(self._store, rules, ignore_files(self._store, tree), is_durable=False)
            places = {"GIT_WORK_TREE": rules, "GIT_INDEX_FILE": str(self._index)}
            listed = self._store.git(
                "-C", rules, *self._listing, "-ci", given=b"", seconds=600, **places
            )
        return {*os.fsdecode(listed).split("\0")[:-1]}

    def _snapshot(self) -> Snapshot:
        if is_first := not self._index.exists():
            self._index.with_suffix(".tree").unlink(missing_ok=True)
        note = self._index.with_suffix(".users")
        with ThreadPoolExecutor() as threads:
            head = threads.submit(self._users.commit_of, "HEAD") if self._users else None
            try:
                stamp = self._users_index_stamp()
                is_seen = not is_first and note.is_file() and note.read_bytes() == stamp
                also = [] if is_seen else self._tracked_but_ignored()
                if is_first:
                    self._start_index(also)
                while self._update(threads, also):
                    also = []
                note.write_bytes(stamp)
            except BaseException:
                if is_first:
                    self._index.unlink(missing_ok=True)
                raise
        return Snapshot(self._tree(), head.result() if head else "")

    def _tree(self) -> str:
        """Git replaces an index and never changes one, so the same file has the same tree."""
        note = self._index.with_suffix(".tree")
        with suppress(OSError):
            stamp, _, tree = note.read_text(encoding="ascii").rpartition(" ")
            if stamp == _stamp(self._index) and len(tree) == len(_NO_OBJECT):
                return tree
        tree = self._git("write-tree").decode().strip()
        with suppress(OSError):
            note.write_text(f"{_stamp(self._index)} {tree}", encoding="ascii")
            os.link(self._index, draft := f"{self._index}.seed")
            Path(draft).replace(self._store.seed_for(self._root))
            Path(draft).unlink()  # It stays if the seed was this very file.
        return tree

    def _users_index_stamp(self) -> bytes:
        with suppress(OSError):
            return _stamp(Path(self._users.own, "index")).encode() if self._users else b""
        return b""

    def _tracked_but_ignored(self) -> list[bytes]:
        tracked: list[bytes] = []
        if self._users:
            with suppress(GitError):
                tracked = self._users.names("-ci", "--exclude-standard")
        hidden = tuple(os.fsencode(f"{path}/") for path in self._hidden)
        return [name for name in tracked if not (name + b"/").startswith(hidden)]

    def _start_index(self, tracked: list[bytes]) -> None:
        with suppress(OSError):
            os.link(self._store.seed_for(self._root), self._index)
            self._set(dict.fromkeys({*self._listed("-ci")} - {*tracked}))

    def _update(self, threads: ThreadPoolExecutor, also: list[bytes]) -> bool:
        """Takes changes in, and tells whether that may have brought more files into view."""
        new = threads.submit(self._listed, "-o")
        changed = self._git("diff-files", "-z", "--name-only").split(b"\0")[:-1]
        names = dict.fromkeys([*changed, *also, *new.result()])
        if len(names) > MAX_SNAPSHOT_FILES:
            raise TooLargeError(f"It has more than {MAX_SNAPSHOT_FILES:,} files")
        # Git lists another repository as a folder, and looks into it only if it knows a file there.
        nested = [name + os.fsencode(DRAFT_NAME) for name in names if name.endswith(b"/")]
        entries: dict[bytes, bytes | None] = dict.fromkeys(nested, b"1" * 40)
        stored, size, root, has_new_folder = [], 0, os.fsencode(self._root), False
        real_folders: dict[bytes, bool] = {}
        for name in (name for name in names if not name.endswith(b"/")):
            status = _status(os.path.join(root, name), real_folders)
            if status is None or stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFLNK):
                entries[name] = None
                has_new_folder |= bool(status and stat.S_ISDIR(status.st_mode) and name in changed)
            elif _can_store(os.path.join(root, name), status):
                stored.append(name)
                size += status.st_size
            else:
                entries[name] = _mark(status).encode()
        if size > MAX_SNAPSHOT_BYTES:
            raise TooLargeError(f"It has more than {MAX_SNAPSHOT_BYTES // MIB:,} MiB of new files")
        self._set(entries)
        self._add(stored)
        return bool(nested) or has_new_folder

    def _add(self, names: list[bytes]) -> None:
        packing = ["-c", "core.bigFileThreshold=1"] if len(names) > _PACKED_FROM else []
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        if names:
            self._git(*packing, *adding, given=b"\0".join(names) + b"\0")

    def _set(self, entries: dict[bytes, bytes | None]) -> None:
        """Removes the entries that have no id, and marks the others as not stored."""
        lines = [
            b"%s %s\t%s\0" % (UNSTORED.encode() if mark else b"0", mark or _NO_OBJECT, name)
            for name, mark in entries.items()
        ]
        if lines:
            self._git("update-index", "--replace", "-z", "--index-info", given=b"".join(lines))

    def _listed(self, which: str) -> list[bytes]:
        try:
            listed = self._git(*self._listing, which, seconds=MAX_SNAPSHOT_LISTING_SECONDS)
        except GitTimeoutError:
            raise TooLargeError("Listing its files takes too long") from None
        return listed.split(b"\0")[:-1]

    @cached_property
    def _listing(self) -> list[str]:
        """The command that lists files by the same rules as the user's git."""
        words = ["ls-files", "-z", "--exclude-standard", f"--exclude={DRAFT_NAME}"]
        words += ["--exclude=/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in self._hidden]
        users = self._users or UsersGit(self._root, os.devnull)
        if os.path.isfile(excluded := f"{users.common}/info/exclude"):
            words.append(f"--exclude-from={excluded}")
        if file := users.text("config", "--type=path", "core.excludesFile"):
            words[:0] = ["-c", f"core.excludesFile={file}"]
        return words

    def _git(self, *arguments: str, given: bytes = b"", seconds: float = 600) -> bytes:
        places = {"GIT_WORK_TREE": self._root, "GIT_INDEX_FILE": str(self._index)}
        return self._store.git("-C", self._root, *arguments, given=given, seconds=seconds, **places)


def is_as_marked(path: str, mark: str) -> bool:
    """Tells whether a file that was too large to store can still be read as it was then."""
    return os.access(path, os.R_OK) and _mark(os.lstat(path)) == mark


def _stamp(index: Path) -> str:
    status = index.stat()
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"


def _mark(status: os.stat_result) -> str:
    return sha1(b"%d %d" % (status.st_size, status.st_mtime_ns), usedforsecurity=False).hexdigest()


def _status(path: bytes, real_folders: dict[bytes, bool]) -> os.stat_result | None:
    """A path that now leads through a link counts as gone."""
    if (folder := os.path.dirname(path)) not in real_folders:
        real_folders[folder] = os.path.realpath(folder) == folder
    try:
        return os.lstat(path) if real_folders[folder] else None
    except OSError:
        return None


def _can_store(path: bytes, status: os.stat_result) -> bool:
    is_small = status.st_size <= MAX_SNAPSHOT_FILE_BYTES
    return stat.S_ISLNK(status.st_mode) or (is_small and os.access(path, os.R_OK))
