"""Wraps Linux's inotify for the event loop. On other systems, no watch can be added."""

import asyncio
import ctypes
import os
import struct
from collections.abc import Callable
from pathlib import Path

# From <sys/inotify.h>.
ATTRIB, CLOSE_WRITE, CLOSE_NOWRITE, MOVED, CREATE, DELETE = 0x4, 0x8, 0x10, 0xC0, 0x100, 0x200
EVENTS_WERE_LOST = -1
"""This comes in place of a watch's id when the kernel's queue has overflowed."""

_EVENT_HEAD = struct.Struct("iIII")
_READ_BYTES = 65536


class Inotify:
    """Calls `on_events` with the ids of the watches that have seen something."""

    def __init__(self, on_events: Callable[[set[int]], object]) -> None:
        self._on_events = on_events
        self._loop = asyncio.get_running_loop()
        self._libc = ctypes.CDLL(None)
        self._descriptor = -1
        if hasattr(self._libc, "inotify_init1"):
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            self._loop.add_reader(self._descriptor, self._read)

    def add(self, path: Path, events: int) -> int | None:
        """Returns the id of the path's watch, or None if the kernel refuses one."""
        if self._descriptor < 0:
            return None
        watch_id: int = self._libc.inotify_add_watch(self._descriptor, bytes(path), events)
        return watch_id if watch_id >= 0 else None

    def remove(self, watch_id: int) -> None:
        """Ends one watch."""
        self._libc.inotify_rm_watch(self._descriptor, watch_id)

    def close(self) -> None:
        """Ends every watch."""
        if self._descriptor >= 0:
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = -1

    def _read(self) -> None:
        events, offset, watch_ids = os.read(self._descriptor, _READ_BYTES), 0, set[int]()
        while offset < len(events):
            watch_id, _, _, name_bytes = _EVENT_HEAD.unpack_from(events, offset)
            watch_ids.add(watch_id)
            offset += _EVENT_HEAD.size + name_bytes
        self._on_events(watch_ids)
