"""All that one engine process emits, kept in order until the router has it on disk."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, NamedTuple

from omniloop import v1
from omniloop.limits import MAX_BATCH_BYTES

_ENTRY_OVERHEAD_BYTES = 8
# No screen shows a reply more often than this, and each batch takes CPU from the engine.
_REST_SECONDS = 0.016
# A reply with more deltas than this in one rest is beyond reading, and rests for longer.
_FLOOD_DELTAS = 32
_FLOOD_REST_SECONDS = 0.05


class _Held(NamedTuple):
    entry: v1.OutboxEntry
    producer: str
    size: int


class Outbox:
    """A numbered queue. Positions count from 1, and `acknowledged` is the last one forgotten."""

    def __init__(self) -> None:
        self.acknowledged = 0
        self.readers = 0
        self.size = 0
        self.size_by_producer: Counter[str] = Counter()
        self.changed = asyncio.Event()
        """Set when there may be something new to send."""
        self.emptied = asyncio.Event()
        """Set when the router has acknowledged the last entry, until the next is added."""
        self.on_producer_acknowledged: Callable[[str], None] = lambda producer: None
        """Called when the router has acknowledged all the entries of one producer."""
        self._held: deque[_Held] = deque()
        self._waiting: dict[str, deque[tuple[v1.OutboxEntry, asyncio.Future[Any] | None]]] = {}
        self._deferred: dict[Callable[[], None], None] = {}
        self._resting: dict[Callable[[], None], int] = {}
        """For each flush that was just called, how often it has been wanted since."""
        self._limit = math.inf
        self._relieve: Callable[[], None] = lambda: None
        self._relief: asyncio.Handle | None = None

    def __len__(self) -> int:
        return len(self._held)

    @property
    def end(self) -> int:
        """The position of the newest entry."""
        return self.acknowledged + len(self._held)

    def watch(self, limit: int, relieve: Callable[[int], None]) -> None:
        """Has `relieve` called, soon after any entry that leaves more than `limit` bytes here."""

        def call() -> None:
            self._relief = None
            if self.size > limit:
                relieve(limit)

        self._limit, self._relieve = limit, call

    def add(
        self, entry: v1.OutboxEntry, producer: str, once: asyncio.Future[Any] | None = None
    ) -> None:
        """Appends an entry, and counts its bytes against a session.

        Until `once` is done, the entry may still be filled in, and the producer's later ones wait.
        """
        if once is None and producer not in self._waiting:
            self._append(entry, producer)
            return
        self._waiting.setdefault(producer, deque()).append((entry, once))
        if once:
            once.add_done_callback(lambda _: self._release(producer))

    def _release(self, producer: str) -> None:
        waiting = self._waiting.get(producer, deque())
        while waiting and (waiting[0][1] is None or waiting[0][1].done()):
            self._append(waiting.popleft()[0], producer)
        if not waiting:
            self._waiting.pop(producer, None)

    def _append(self, entry: v1.OutboxEntry, producer: str) -> None:
        size = entry.ByteSize() + _ENTRY_OVERHEAD_BYTES
        self._held.append(_Held(entry, producer, size))
        self.size += size
        self.size_by_producer[producer] += size
        self.changed.set()
        self.emptied.clear()
        if self.size > self._limit and self._relief is None:
            self._relief = asyncio.get_running_loop().call_soon(self._relieve)

    def defer(self, flush: Callable[[], None]) -> None:
        """Calls `flush` just before a batch, so that a producer can join what waits.

        That is the next batch, unless it was called a moment ago.
        """
        if flush in self._resting:
            self._resting[flush] += 1
        else:
            self._deferred[flush] = None
            self.changed.set()

    def batch(self) -> list[v1.OutboxEntry]:
        """The oldest entries that are not acknowledged, up to a batch's size."""
        deferred, self._deferred = self._deferred, {}
        for flush in deferred:
            flush()
        if deferred:
            self._resting.update(dict.fromkeys(deferred, 0))
            asyncio.get_running_loop().call_later(_REST_SECONDS, self._end_rest, deferred)
        size = count = 0
        for held in self._held:
            if size >= MAX_BATCH_BYTES:
                break
            size += held.size
            count += 1
        return [held.entry for held in islice(self._held, count)]

    def acknowledge(self, position: int) -> None:
        """Forgets the entries up to a position."""
        while self._held and self.acknowledged < position:
            held = self._held.popleft()
            self.acknowledged += 1
            self.size -= held.size
            self.size_by_producer[held.producer] -= held.size
            if not self.size_by_producer[held.producer]:
                del self.size_by_producer[held.producer]
                self.on_producer_acknowledged(held.producer)
        if not self._held:
            self.emptied.set()
        self.changed.set()

    def _end_rest(self, flushes: Iterable[Callable[[], None]]) -> None:
        for flush in flushes:
            if self._resting[flush] > _FLOOD_DELTAS:
                asyncio.get_running_loop().call_later(_FLOOD_REST_SECONDS, self._wake, flush)
            else:
                self._wake(flush)

    def _wake(self, flush: Callable[[], None]) -> None:
        if self._resting.pop(flush):
            self.defer(flush)
