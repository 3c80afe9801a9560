"""Compares two snapshots."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from omniloop import v1
from omniloop.kit.workspace.store import Store

UNSTORED = "160000"
"""A file that is too large has git's mode for a submodule, whose id needs no object."""
LINK, EXECUTABLE, PLAIN = "120000", "100755", "100644"

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_KINDS = {"A": v1.CHANGE_KIND_ADDED, "D": v1.CHANGE_KIND_DELETED, "R": v1.CHANGE_KIND_RENAMED}


class Entry(NamedTuple):
    """One version of a file."""

    mode: str
    blob: str


class Edit(NamedTuple):
    """How one path differs. None stands for no file."""

    path: str
    old: Entry | None
    new: Entry | None
    old_path: str = ""
    """It is set for a rename."""

    @property
    def is_stored(self) -> bool:
        """Whether the store has the bytes of both versions."""
        return all(each.mode != UNSTORED for each in (self.old, self.new) if each)


def edits(store: Store, old: str, new: str, *, finds_renames: bool = False) -> list[Edit]:
    """Lists the paths in which two trees differ."""
    fields = _diff(store, old, new, "--raw", "-M" if finds_renames else "--no-renames")
    return [_edit(head, fields)[0] for head in fields]


def ignore_files(store: Store, tree: str) -> list[Edit]:
    """Returns the edits that put a tree's `.gitignore` files into an empty folder."""
    listed = store.git("diff-tree", "-r", "-z", _EMPTY_TREE, tree, "--", ":(glob)**/.gitignore")
    fields = iter(os.fsdecode(listed).split("\0")[:-1])
    return [edit for head in fields if (edit := _edit(head, fields)[0]).is_stored]


def summary(store: Store, old: str, new: str, most: int, paths: Sequence[str] = ()) -> v1.Change:
    """Counts what differs, and lists the first `most` files."""
    change, listed = v1.Change(), list[v1.FileChange]()
    fields = (
        _diff(store, old, new, "--raw", "--numstat", "-M", paths=paths) if old != new else iter(())
    )
    waiting = iter(listed)
    for head in fields:
        if head.startswith(":"):
            listed.append(_file_change(*_edit(head, fields)))
            continue
        added, removed, name = head.split("\t", 2)
        if not name:  # A rename's two names follow.
            next(fields), next(fields)
        if not (file := next(waiting)).is_too_large:
            file.is_binary = added == "-"
            file.insertions, file.deletions = (0, 0) if added == "-" else map(int, (added, removed))
        change.insertions += file.insertions
        change.deletions += file.deletions
    change.file_count = len(listed)
    change.files.extend(listed[:most])
    return change


def patch(store: Store, old: str, new: str, paths: Sequence[str]) -> bytes:
    """Returns a patch for `git apply`, without the files that are not stored."""
    chosen = [f":(literal){path}" for path in paths]
    chosen += [f":(exclude,literal){it.path}" for it in edits(store, old, new) if not it.is_stored]
    return store.git("diff-tree", "-r", "-p", "--binary", "-M", old, new, "--", *chosen)


def shown(path: str) -> str:
    """Returns a path as text, with an escape for each byte that is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _diff(
    store: Store, old: str, new: str, *options: str, paths: Sequence[str] = ()
) -> Iterator[str]:
    chosen = (f":(literal){path}" for path in paths)
    output = store.git("diff-tree", "-r", "-z", *options, old, new, "--", *chosen)
    return iter(os.fsdecode(output).split("\0")[:-1])


def _edit(head: str, fields: Iterator[str]) -> tuple[Edit, str]:
    old_mode, new_mode, old_blob, new_blob, status = head[1:].split()
    old_path = next(fields) if status[0] == "R" else ""
    old, new = (
        Entry(mode, blob) if int(mode) else None
        for mode, blob in ((old_mode, old_blob), (new_mode, new_blob))
    )
    return Edit(next(fields), old, new, old_path), status[0]


def _file_change(edit: Edit, status: str) -> v1.FileChange:
    old_mode, new_mode = (it.mode if it and edit.is_stored else "" for it in (edit.old, edit.new))
    return v1.FileChange(
        path=shown(edit.path),
        old_path=shown(edit.old_path),
        kind=_KINDS.get(status, v1.CHANGE_KIND_MODIFIED),
        old_mode=old_mode,
        new_mode=new_mode,
        is_too_large=not edit.is_stored,
    )
