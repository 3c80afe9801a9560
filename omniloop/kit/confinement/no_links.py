"""Reads and writes files in folders that a command can change meanwhile.

The service is not confined, so a link that it followed there could lead it anywhere. Each function
takes a real path, and raises `OSError` if any part of that has become a link.
"""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from omniloop.limits import MAX_GIT_FILE_BYTES

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def parent(path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
    """Gives a path's open folder, and its last name."""
    *folders, name = path.split("/")[1:]
    at = os.open("/", _FOLDER)
    try:
        for folder in folders:
            try:
                inner = os.open(folder, _FOLDER, dir_fd=at)
            except OSError as error:
                if not make or error.errno != errno.ENOENT:
                    raise
                os.mkdir(folder, dir_fd=at)
                inner = os.open(folder, _FOLDER, dir_fd=at)
            os.close(at)
            at = inner
        yield at, name
    finally:
        os.close(at)


def open_file(path: str) -> BinaryIO:
    """Opens a regular file for reading."""
    with parent(path) as (at, name):
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return os.fdopen(fd, "rb")


def read(path: str) -> bytes:
    """Returns a regular file's bytes, or none if there is no such file."""
    try:
        with open_file(path) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_GIT_FILE_BYTES:
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), path)
            return file.read(size)
    except (FileNotFoundError, NotADirectoryError):
        return b""


@contextmanager
def replacing(path: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Gives a file that takes the path's place if the block ends well. It is git's own lock."""
    with parent(path, make=True) as (at, name):
        lock = f"{name}.lock"
        fd = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=at)
        try:
            with os.fdopen(fd, "wb") as file:
                yield file
            if _is_folder(name, at):
                shutil.rmtree(name, dir_fd=at)
            os.rename(lock, name, src_dir_fd=at, dst_dir_fd=at)
        except BaseException:
            with suppress(OSError):
                os.unlink(lock, dir_fd=at)
            raise


def remove(path: str) -> None:
    """Removes a file, a link or a whole folder, if there is one."""
    with suppress(FileNotFoundError, NotADirectoryError), parent(path) as (at, name):
        if _is_folder(name, at):
            shutil.rmtree(name, dir_fd=at)
        else:
            os.unlink(name, dir_fd=at)


def rename(path: str, new_name: str) -> None:
    """Renames within a folder, even if a command has made that folder read-only."""
    with parent(path) as (at, name):
        if not (mode := os.fstat(at).st_mode) & stat.S_IWUSR:
            os.chmod(".", mode | stat.S_IWUSR, dir_fd=at)
        os.rename(name, new_name, src_dir_fd=at, dst_dir_fd=at)


def make_folder(path: str) -> None:
    """Makes a folder, in place of anything else that has its name."""
    with parent(path, make=True) as (at, name):
        if not _is_folder(name, at):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=at)
            os.mkdir(name, dir_fd=at)


def _is_folder(name: str, at: int) -> bool:
    try:
        return stat.S_ISDIR(os.lstat(name, dir_fd=at).st_mode)
    except FileNotFoundError:
        return False
