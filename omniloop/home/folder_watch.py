"""Watches a set of folders that keeps changing, with one kernel watcher for them all.

A user gets only 128 inotify instances, so a service cannot have one for each of its sessions.
"""

import asyncio
import ctypes
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from omniloop.home.watch import POLL_SECONDS

# From <sys/inotify.h>. Closing a folder is what releases a lock on it.
_CLOSE_NOWRITE, _CREATE, _DELETE = 0x10, 0x100, 0x200
_EVENTS = _CLOSE_NOWRITE | _CREATE | _DELETE
_EVENT_HEAD = struct.Struct("iIII")
_EVENTS_WERE_LOST = -1
_READ_BYTES = 65536


@dataclass(eq=False)
class _Subscription:
    on_change: Callable[[], object]
    watch_id: int = -1
    timer: asyncio.TimerHandle | None = None


class FolderWatch:
    """Tells when a file is made or deleted in a folder, or when any process closes the folder.

    Where the kernel offers no watch, and before `open`, it tells the subscriber to look on a timer.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._inotify = -1
        self._by_watch_id: dict[int, set[_Subscription]] = {}

    def open(self) -> None:
        """Starts to listen to the kernel, on the running event loop."""
        if hasattr(self._libc, "inotify_init1"):
            self._inotify = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._inotify >= 0:
            asyncio.get_running_loop().add_reader(self._inotify, self._read)

    def close(self) -> None:
        """Stops listening to the kernel."""
        if self._inotify >= 0:
            asyncio.get_running_loop().remove_reader(self._inotify)
            os.close(self._inotify)
            self._inotify = -1
            self._by_watch_id.clear()

    def subscribe(self, folder: Path, on_change: Callable[[], object]) -> Callable[[], None]:
        """Calls `on_change` when the folder may have changed. Returns a function that ends this."""
        subscription = _Subscription(on_change)
        if self._inotify >= 0:
            watch_id = self._libc.inotify_add_watch(self._inotify, bytes(folder), _EVENTS)
            subscription.watch_id = watch_id
        if subscription.watch_id >= 0:
            self._by_watch_id.setdefault(subscription.watch_id, set()).add(subscription)
        else:
            self._set_timer(subscription)
        return partial(self._unsubscribe, subscription)

    def _unsubscribe(self, subscription: _Subscription) -> None:
        if subscription.timer:
            subscription.timer.cancel()
        if sharers := self._by_watch_id.get(subscription.watch_id):
            sharers.discard(subscription)
            if not sharers:
                del self._by_watch_id[subscription.watch_id]
                self._libc.inotify_rm_watch(self._inotify, subscription.watch_id)

    def _set_timer(self, subscription: _Subscription) -> None:
        def look() -> None:
            self._set_timer(subscription)
            subscription.on_change()

        subscription.timer = asyncio.get_running_loop().call_later(POLL_SECONDS, look)

    def _read(self) -> None:
        events, offset, watch_ids = os.read(self._inotify, _READ_BYTES), 0, set[int]()
        while offset < len(events):
            watch_id, _, _, name_bytes = _EVENT_HEAD.unpack_from(events, offset)
            watch_ids.add(watch_id)
            offset += _EVENT_HEAD.size + name_bytes
        if _EVENTS_WERE_LOST in watch_ids:
            watch_ids = set(self._by_watch_id)
        for watch_id in watch_ids:
            for subscription in list(self._by_watch_id.get(watch_id, ())):
                subscription.on_change()
