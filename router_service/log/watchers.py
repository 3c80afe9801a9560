"""Serves logs to hosts. Replay and the live tail both read from the store, by one cursor."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import ExitStack, aclosing, contextmanager
from functools import partial

from omniloop import v1
from omniloop.limits import MAX_BATCH_BYTES
from omniloop.service.status import CallError, Reason
from router_service.store import Store, StoredTurn, TurnState

_MAX_UNSENT_SESSIONS = 100_000


class Watchers:
    """Wakes those who wait for a log to grow. It holds no events: a slow reader costs nothing."""

    def __init__(self, store: Store) -> None:
        self._committed = store.committed
        self._session_changes = store.session_changes
        self._waiting: dict[str, set[Callable[[], None]]] = {}

    def wake(self, session_id: str) -> None:
        """Tells a log's readers that it has new events, or is gone."""
        for listener in self._waiting.get(session_id, ()):
            listener()

    def check_cursor(self, session_id: str, after_seq: int) -> int:
        """Returns the log's end. It refuses a missing session, and a cursor beyond that end."""
        self._committed.sessions.get(session_id)
        end = self._committed.events.last_seq(session_id)
        if after_seq > end:
            message = f"after_seq is {after_seq}, but the log ends at {end}."
            raise CallError(Reason.CURSOR_BEYOND_LOG, message)
        return end

    async def replay(self, session_id: str, after_seq: int) -> AsyncGenerator[Sequence[v1.Event]]:
        """Yields the events from a cursor to the log's present end."""
        end = self.check_cursor(session_id, after_seq)
        while after_seq < end:
            events = self._read(session_id, after_seq)[: end - after_seq]
            after_seq = events[-1].seq
            yield events

    async def follow(self, session_id: str, after_seq: int) -> AsyncGenerator[Sequence[v1.Event]]:
        """Yields the events from a cursor on, for ever."""
        self.check_cursor(session_id, after_seq)
        changed = asyncio.Event()
        with self._listening(session_id, changed.set):
            while True:
                changed.clear()
                if events := self._read(session_id, after_seq):
                    after_seq = events[-1].seq
                    yield events
                    if after_seq < self._committed.events.last_seq(session_id):
                        continue
                await changed.wait()

    async def follow_many(
        self, cursors: dict[str, int]
    ) -> AsyncGenerator[tuple[str, Sequence[v1.Event]]]:
        """Yields a batch of each log in turn, for ever. No events mean that a session is gone."""
        unread, changed = dict.fromkeys(cursors), asyncio.Event()

        def note(session_id: str) -> None:
            if session_id in cursors:
                unread[session_id] = None
                changed.set()

        with ExitStack() as stack:
            for session_id in cursors:
                stack.enter_context(self._listening(session_id, partial(note, session_id)))
            while True:
                while not unread:
                    changed.clear()
                    await changed.wait()
                del unread[session_id := next(iter(unread))]
                if events := self._committed.events.after(session_id, cursors[session_id]):
                    cursors[session_id] = events[-1].seq
                    if events[-1].seq < self._committed.events.last_seq(session_id):
                        note(session_id)
                    yield session_id, events
                elif self._committed.sessions.home_of(session_id) is None:
                    del cursors[session_id]
                    yield session_id, ()

    async def sessions(self) -> AsyncGenerator[v1.WatchSessionsResponse]:
        """Yields the sessions that change from now on, for ever."""
        unsent: set[str] = set()
        changed = asyncio.Event()

        def note(session_ids: set[str]) -> None:
            if len(unsent) <= _MAX_UNSENT_SESSIONS:
                unsent.update(session_ids)
            changed.set()

        self._session_changes.listeners.append(note)
        try:
            yield v1.WatchSessionsResponse(began=True)
            while await changed.wait():
                changed.clear()
                while unsent:
                    if len(unsent) > _MAX_UNSENT_SESSIONS:
                        message = "This watcher has fallen too far behind. List the sessions again."
                        raise CallError(Reason.QUEUE_FULL, message)
                    yield self._take_changes(unsent)
        finally:
            self._session_changes.listeners.remove(note)

    async def turn(
        self, session_id: str, turn_id: str, after_seq: int, *, follow: bool = True
    ) -> AsyncGenerator[Sequence[v1.Event]]:
        """Yields one turn's events after a `seq`. With `follow`, it stays until the turn's end."""
        turn = self._committed.turns.get(session_id, turn_id)
        if follow:
            turn = await self.started(session_id, turn_id)
        if not turn.first_seq or 0 < turn.last_seq <= after_seq:
            return
        read = self.follow if follow else self.replay
        async with aclosing(read(session_id, max(after_seq, turn.first_seq - 1))) as batches:
            async for events in batches:
                own = events
                if events[-1].turn_id != turn_id:
                    own = [event for event in events if event.turn_id == turn_id]
                yield own
                if own[-1].HasField("turn_ended"):
                    return

    async def started(self, session_id: str, turn_id: str) -> StoredTurn:
        """Waits until the log has a turn's start."""
        changed = asyncio.Event()
        with self._listening(session_id, changed.set):
            while True:
                changed.clear()
                turn = self._committed.turns.find(session_id, turn_id)
                if turn is None:
                    raise _deleted(session_id)
                if turn.state in (TurnState.STARTED, TurnState.ENDED):
                    return turn
                await changed.wait()

    def _take_changes(self, session_ids: set[str]) -> v1.WatchSessionsResponse:
        changes, size = v1.WatchSessionsResponse(), 0
        while session_ids and size < MAX_BATCH_BYTES:
            session_id = session_ids.pop()
            if stored := self._committed.sessions.find(session_id):
                changes.sessions.append(self._committed.with_progress(stored))
                size += changes.sessions[-1].ByteSize()
            else:
                changes.deleted_ids.append(session_id)
                size += len(session_id)
        return changes

    def _read(self, session_id: str, after_seq: int) -> Sequence[v1.Event]:
        events = self._committed.events.after(session_id, after_seq)
        if not events and self._committed.sessions.home_of(session_id) is None:
            raise _deleted(session_id)
        return events

    @contextmanager
    def _listening(self, session_id: str, listener: Callable[[], None]) -> Iterator[None]:
        listeners = self._waiting.setdefault(session_id, set())
        listeners.add(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._waiting[session_id]


def _deleted(session_id: str) -> CallError:
    return CallError(Reason.SESSION_NOT_FOUND, f"The session {session_id} has been deleted.")
