"""Watches a set of folders that keeps changing, with one kernel watcher for them all.

A user gets only 128 inotify instances, so a service cannot have one for each of its sessions.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from omniloop.home import inotify
from omniloop.home.watch import POLL_SECONDS

# Closing a folder is what releases a lock on it.
_EVENTS = inotify.CLOSE_NOWRITE | inotify.CREATE | inotify.DELETE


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
        self._inotify: inotify.Inotify | None = None
        self._by_watch_id: dict[int, set[_Subscription]] = {}

    def open(self) -> None:
        """Starts to listen to the kernel, on the running event loop."""
        self._inotify = inotify.Inotify(self._report)

    def close(self) -> None:
        """Stops listening to the kernel."""
        if self._inotify:
            self._inotify.close()
            self._by_watch_id.clear()

    def subscribe(self, folder: Path, on_change: Callable[[], object]) -> Callable[[], None]:
        """Calls `on_change` when the folder may have changed. Returns a function that ends this."""
        subscription = _Subscription(on_change)
        if self._inotify and (watch_id := self._inotify.add(folder, _EVENTS)) is not None:
            subscription.watch_id = watch_id
            self._by_watch_id.setdefault(watch_id, set()).add(subscription)
        else:
            self._set_timer(subscription)
        return partial(self._unsubscribe, subscription)

    def _unsubscribe(self, subscription: _Subscription) -> None:
        if subscription.timer:
            subscription.timer.cancel()
        if sharers := self._by_watch_id.get(subscription.watch_id):
            sharers.discard(subscription)
            if not sharers and self._inotify:
                del self._by_watch_id[subscription.watch_id]
                self._inotify.remove(subscription.watch_id)

    def _set_timer(self, subscription: _Subscription) -> None:
        def look() -> None:
            self._set_timer(subscription)
            subscription.on_change()

        subscription.timer = asyncio.get_running_loop().call_later(POLL_SECONDS, look)

    def _report(self, watch_ids: set[int]) -> None:
        if inotify.EVENTS_WERE_LOST in watch_ids:
            watch_ids = set(self._by_watch_id)
        for watch_id in watch_ids:
            for subscription in list(self._by_watch_id.get(watch_id, ())):
                subscription.on_change()
