"""Tells a service when a file or a folder has changed, so that the service need not poll."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from omniloop.home import inotify

POLL_SECONDS = 0.5
"""How often the caller is told to look where the kernel offers no watch, as on macOS."""

# Plain writes are left out, since the database lies beside the config.
_EVENTS = inotify.ATTRIB | inotify.CLOSE_WRITE | inotify.MOVED | inotify.CREATE | inotify.DELETE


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
        self._inotify = inotify.Inotify(lambda _: self._report())
        self._renew()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._inotify.close()

    def _report(self) -> None:
        self._renew()
        self._on_change()

    def _renew(self) -> None:
        """Watches whatever the paths lead to now, or sets a timer if the kernel refuses."""
        if self._timer:
            self._timer.cancel()
        if any(self._inotify.add(target, _EVENTS) is None for target in self._targets()):
            self._timer = self._loop.call_later(POLL_SECONDS, self._report)

    def _targets(self) -> Iterator[Path]:
        """Yields each path and the nearest folder above it, on both sides of a symbolic link."""
        for given in self._paths:
            for path in (given.absolute(), Path(os.path.realpath(given))):
                yield next(filter(os.path.exists, path.parents))
            if os.access(given, os.F_OK):
                yield given
