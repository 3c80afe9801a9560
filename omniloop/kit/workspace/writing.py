"""Puts files into a folder one whole file at a time, and never follows a link there."""

import errno
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha1

from omniloop.kit.confinement import no_links
from omniloop.kit.workspace.store import Store
from omniloop.kit.workspace.trees import EXECUTABLE, LINK, PLAIN, UNSTORED, Edit, Entry
from omniloop.limits import MAX_SNAPSHOT_FILE_BYTES

DRAFT_NAME = ".omniloop-draft"


def blob_of(content: bytes) -> str:
    """Returns the id that git gives these bytes."""
    return sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


def read_entry(root: str, name: str) -> tuple[Entry | None, bytes]:
    """Returns the file that is at a path now, with its bytes. A folder counts as no file."""
    path = os.path.join(root, name)
    try:
        with no_links.parent(path) as (at, last):
            status = os.lstat(last, dir_fd=at)
            if stat.S_ISLNK(status.st_mode):
                content = os.fsencode(os.readlink(last, dir_fd=at))
                return Entry(LINK, blob_of(content)), content
    except (FileNotFoundError, NotADirectoryError):
        return None, b""
    if stat.S_ISDIR(status.st_mode):
        return None, b""
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_SNAPSHOT_FILE_BYTES:
        return Entry(UNSTORED, ""), b""
    content = no_links.read(path)
    return Entry(EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN, blob_of(content)), content


def obstacles(root: str, edits: Sequence[Edit]) -> list[str]:
    """Lists the new paths whose place is taken by something that the edits do not remove."""
    removed = {os.path.join(root, edit.path) for edit in edits if edit.new is None}

    def is_blocked(path: str) -> bool:
        if os.path.isdir(path) and not os.path.islink(path):
            return any(is_blocked(entry.path) for entry in os.scandir(path))
        return os.path.lexists(path) and path not in removed

    def has_blocked_place(edit: Edit) -> bool:
        *folders, _ = edit.path.split("/")
        at = root
        for folder in folders:
            if os.path.islink(at := os.path.join(at, folder)) or not os.path.isdir(at):
                return is_blocked(at)
        return is_blocked(os.path.join(root, edit.path))

    return [edit.path for edit in edits if edit.old is None and has_blocked_place(edit)]


def write(
    store: Store,
    root: str,
    edits: Sequence[Edit],
    merged: Mapping[str, bytes] | None = None,
    *,
    is_durable: bool = True,
) -> None:
    """Makes the edits. `merged` has the bytes of the blobs that the store lacks."""
    merged = merged or {}
    first = in_the_way(edits)
    for name in first:
        remove_file(root, name)
    new = [(edit.path, edit.new) for edit in edits if edit.new]
    contents = store.contents([entry.blob for _, entry in new if entry.blob not in merged])
    for name, entry in new:
        content = merged[entry.blob] if entry.blob in merged else next(contents)
        write_file(os.path.join(root, name), entry.mode, content, is_durable=is_durable)
    # Removals come last, so that a file that is renamed is always somewhere.
    for edit in (edit for edit in edits if edit.new is None and edit.path not in first):
        remove_file(root, edit.path)


def in_the_way(edits: Sequence[Edit]) -> set[str]:
    """Returns the files to remove whose place, or whose folder's place, a new path needs."""
    new = {edit.path for edit in edits if edit.new}
    folders = {folder for path in new for folder in _folders_of(path)}
    removed = (edit.path for edit in edits if edit.new is None)
    return {path for path in removed if path in folders or not new.isdisjoint(_folders_of(path))}


def _folders_of(path: str) -> Iterator[str]:
    while path := os.path.dirname(path):
        yield path


def remove_file(root: str, name: str) -> None:
    """Removes a file, and the folders that this leaves empty."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        with no_links.parent(os.path.join(root, name)) as (at, last):
            os.unlink(last, dir_fd=at)
        with suppress(OSError):
            while name := os.path.dirname(name):
                with no_links.parent(os.path.join(root, name)) as (at, last):
                    os.rmdir(last, dir_fd=at)


def write_file(path: str, mode: str, content: bytes, *, is_durable: bool) -> None:
    """Replaces a file in one step. It keeps the permissions that git does not know of."""
    with no_links.parent(path, make=True) as (at, name):
        with suppress(FileNotFoundError):
            os.unlink(DRAFT_NAME, dir_fd=at)
        if mode == LINK:
            os.symlink(content, DRAFT_NAME, dir_fd=at)
        else:
            flags, bits = (
                os.O_WRONLY | os.O_CREAT | os.O_EXCL,
                0o777 if mode == EXECUTABLE else 0o666,
            )
            with os.fdopen(os.open(DRAFT_NAME, flags, bits, dir_fd=at), "wb") as file:
                _keep_permissions(file.fileno(), name, at, mode)
                file.write(content)
                if is_durable:
                    file.flush()
                    os.fsync(file.fileno())
        try:
            os.rename(DRAFT_NAME, name, src_dir_fd=at, dst_dir_fd=at)
        except OSError as error:
            if error.errno != errno.EISDIR:
                raise
            for folder, _, _ in os.walk(path, topdown=False):  # `obstacles` has seen no file in it.
                os.rmdir(folder)
            os.rename(DRAFT_NAME, name, src_dir_fd=at, dst_dir_fd=at)


def _keep_permissions(draft: int, name: str, at: int, mode: str) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISREG((old := os.lstat(name, dir_fd=at)).st_mode):
            bits = old.st_mode & 0o666
            os.fchmod(draft, bits | (bits & 0o444) >> 2 if mode == EXECUTABLE else bits)
            with suppress(PermissionError):
                os.fchown(draft, old.st_uid, old.st_gid)
