"""Lets one part of the router wake the tasks that wait for it, so that they need not poll."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class Notifier:
    """Tells its listeners that something may have changed. Each then looks for itself."""

    def __init__(self) -> None:
        self._listeners: set[asyncio.Event] = set()

    def notify(self) -> None:
        """Wakes every listener."""
        for listener in self._listeners:
            listener.set()

    @contextmanager
    def listening(self) -> Iterator[asyncio.Event]:
        """Gives an event that each notification sets. Clear it, then look, and then wait."""
        listener = asyncio.Event()
        self._listeners.add(listener)
        try:
            yield listener
        finally:
            self._listeners.remove(listener)

    async def wait_until(self, condition: Callable[[], object], timeout: float) -> None:
        """Waits until the condition holds after a notification, or until the time is up."""
        with self.listening() as notified, suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    notified.clear()
                    await notified.wait()
