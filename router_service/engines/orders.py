"""Holds the orders that wait to be sent to one engine process."""

import asyncio
from collections import deque

from omniloop import v1


class Orders:
    """A queue in which an acknowledgement goes first.

    An engine sends no more events until its last batch is acknowledged, and an order can carry
    20 MiB of images. An order that is lost with its stream is given again on the next stream.
    """

    def __init__(self) -> None:
        self._waiting: deque[v1.AttachRequest] = deque()
        self._unacknowledged = 0
        self._added = asyncio.Event()

    def put(self, order: v1.AttachRequest) -> None:
        """Adds an order behind the others."""
        self._waiting.append(order)
        self._added.set()

    def acknowledge(self, batch: v1.AttachResponse) -> None:
        """Has the engine told that a batch is on disk."""
        if batch.draining:
            # A draining engine takes this to mean that no turn is still on its way to it.
            self.put(v1.AttachRequest(acknowledge=batch.cursor))
        else:
            self._unacknowledged = batch.cursor
            self._added.set()

    async def get(self) -> v1.AttachRequest:
        """Waits for the next order to send."""
        while not (self._unacknowledged or self._waiting):
            self._added.clear()
            await self._added.wait()
        cursor, self._unacknowledged = self._unacknowledged, 0
        return v1.AttachRequest(acknowledge=cursor) if cursor else self._waiting.popleft()
