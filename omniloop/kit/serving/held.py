"""The sessions that this process holds: how many may be open, and when each is let go."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import structlog

from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session.session import Session

# A warm session is one that was opened ahead of a prompt, and has not had one yet.
_MAX_WARM = 4
_WARM_SECONDS = 60
# A driver cannot say when its background work ends, so a session that waits for that is asked.
_RECHECK_SECONDS = 30
_WANTED_RECHECK_SECONDS = 0.25

log = structlog.get_logger()


@dataclass
class _Hold:
    session: Session
    is_pinned: bool = False
    awaits_acknowledgement: bool = False
    next_review: asyncio.Handle | None = None
    unsubscribe: Callable[[], None] | None = None


class HeldSessions:
    """Closes a session that is idle or wanted elsewhere, and then gives up its lock.

    A session is reviewed only when it settles, when its deadline comes, when its folder changes,
    or when the router acknowledges its last event.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.is_draining = False
        self.none_left = asyncio.Event()
        self.none_left.set()
        self._runtime = runtime
        self._holds: dict[str, _Hold] = {}
        runtime.outbox.on_producer_acknowledged = self._on_acknowledged

    def __iter__(self) -> Iterator[Session]:
        return iter([hold.session for hold in self._holds.values()])

    def __len__(self) -> int:
        return len(self._holds)

    @property
    def has_room(self) -> bool:
        """Whether another session could open without closing one."""
        return len(self._holds) < self._runtime.config.max_open_sessions

    @property
    def has_room_to_warm(self) -> bool:
        """Whether another session may be opened ahead of its prompt."""
        return self.has_room and sum(map(_is_warm, self)) < _MAX_WARM

    def get(self, session_id: str) -> Session | None:
        """Returns the session if this process holds it."""
        hold = self._holds.get(session_id)
        return hold.session if hold else None

    def take(self, session_id: str) -> Session:
        """Returns the session, which this process holds from now on. Give it work at once."""
        if session_id not in self._holds:
            on_settled = partial(self.review_soon, session_id)
            session = Session(self._runtime, session_id, self._make_room, on_settled)
            self._holds[session_id] = _Hold(session)
            self.none_left.clear()
        return self._holds[session_id].session

    @contextmanager
    def pinned(self, session_id: str) -> Iterator[Session]:
        """Holds the session for as long as the block runs, however idle it is."""
        session, hold = self.take(session_id), self._holds[session_id]
        hold.is_pinned = True
        try:
            yield session
        finally:
            hold.is_pinned = False
            self.review_soon(session_id)

    def begin_draining(self) -> None:
        """From now on, lets each session go as soon as it is not busy."""
        self.is_draining = True
        for session_id in self._holds:
            self.review_soon(session_id)

    def review_soon(self, session_id: str) -> None:
        """Has a session looked at again, because something about it has changed."""
        if hold := self._holds.get(session_id):
            if hold.next_review:
                hold.next_review.cancel()
            hold.next_review = asyncio.get_running_loop().call_soon(self._review, hold)

    def _review(self, hold: _Hold) -> None:
        session, seconds = hold.session, None
        if session.is_busy or hold.is_pinned:
            return
        try:
            if session.is_open:
                seconds = self._close_if_due(hold)
            elif not session.is_spare:  # `Spares` deletes a spare that has closed.
                self._let_go(hold)
        except Exception:
            log.exception("session_review_failed", session_id=session.id)
            seconds = self._recheck_seconds
        if seconds is not None:
            hold.next_review = asyncio.get_running_loop().call_later(seconds, self._review, hold)

    def _close_if_due(self, hold: _Hold) -> float | None:
        """Starts to close the conversation, or returns the seconds until the next review."""
        session = hold.session
        if not self.is_draining:
            if hold.unsubscribe is None:
                hold.unsubscribe = session.record.subscribe(partial(self.review_soon, session.id))
            patience = self._runtime.config.idle_seconds
            if _is_warm(session):
                patience = min(patience, _WARM_SECONDS)
            seconds_left = session.used_at + patience - asyncio.get_running_loop().time()
            is_wanted = session.record.is_wanted
            if seconds_left > 0 and not is_wanted:
                return seconds_left
            if not session.is_idle:
                return _WANTED_RECHECK_SECONDS if is_wanted else self._recheck_seconds
        session.release()
        return None

    def _let_go(self, hold: _Hold) -> None:
        session = hold.session
        # The lock is kept until then, so that another process's events cannot overtake ours.
        hold.awaits_acknowledgement = session.id in self._runtime.outbox.size_by_producer
        if hold.awaits_acknowledgement:
            return
        if hold.unsubscribe:
            hold.unsubscribe()
        session.record.unlock()
        del self._holds[session.id]
        if not self._holds:
            self.none_left.set()

    def _on_acknowledged(self, session_id: str) -> None:
        if (hold := self._holds.get(session_id)) and hold.awaits_acknowledgement:
            hold.awaits_acknowledgement = False
            self.review_soon(session_id)

    @property
    def _recheck_seconds(self) -> float:
        return min(_RECHECK_SECONDS, self._runtime.config.idle_seconds)

    def _make_room(self) -> None:
        limit = self._runtime.config.max_open_sessions
        open_sessions = [session for session in self if session.is_open]
        if len(open_sessions) >= limit:
            idle = [session for session in open_sessions if session.is_idle]
            if not idle:
                message = f"The engine has {limit} busy sessions, which is its max_open_sessions."
                raise EngineError(Code.LIMIT_EXCEEDED, message)
            min(idle, key=lambda session: (not session.is_spare, session.used_at)).release()


def _is_warm(session: Session) -> bool:
    return not session.has_run and not session.is_spare
