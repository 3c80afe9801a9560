"""Tells a service when a file or a folder has changed, so that the service need not poll."""

import asyncio
import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

POLL_SECONDS = 0.5
"""How often the caller is told to look where the kernel offers no watch, as on macOS."""

# From <sys/inotify.h>. Plain writes are left out, since the database lies beside the config.
_ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x4, 0x8, 0xC0, 0x100, 0x200
_EVENTS = _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE
_READ_BYTES = 65536


@contextmanager
def watching(paths: Sequence[Path], on_change: Callable[[], object]) -> Iterator[None]:
    """Calls `on_change` on the event loop when a path, or a file directly in one, may have changed.

    A path need not exist yet. A file has changed when it is made, renamed or deleted, or when a
    writer closes it. Changes to a path's neighbours are reported too, so the caller must compare.
    """
    watch = _Watch(paths, on_change)
    try:
        yield
    finally:
        watch.close()


class _Watch:
    def __init__(self, paths: Sequence[Path], on_change: Callable[[], object]) -> None:
        self._paths = paths
        self._on_change = on_change
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._libc = ctypes.CDLL(None)
        self._inotify = -1
        if hasattr(self._libc, "inotify_init1"):
            self._inotify = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._inotify >= 0:
            self._loop.add_reader(self._inotify, self._read)
        self._renew()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._inotify >= 0:
            self._loop.remove_reader(self._inotify)
            os.close(self._inotify)

    def _read(self) -> None:
        os.read(self._inotify, _READ_BYTES)
        self._report()

    def _report(self) -> None:
        self._renew()
        self._on_change()

    def _renew(self) -> None:
        """Watches whatever the paths lead to now, or sets a timer if the kernel refuses."""
        if self._timer:
            self._timer.cancel()
        if self._inotify < 0 or not all(map(self._add, self._targets())):
            self._timer = self._loop.call_later(POLL_SECONDS, self._report)

    def _add(self, target: Path) -> bool:
        return bool(self._libc.inotify_add_watch(self._inotify, bytes(target), _EVENTS) >= 0)

    def _targets(self) -> Iterator[Path]:
        """Yields each path and the nearest folder above it, on both sides of a symbolic link."""
        for given in self._paths:
            for path in (given.absolute(), Path(os.path.realpath(given))):
                yield next(filter(os.path.exists, path.parents))
            if os.access(given, os.F_OK):
                yield given
