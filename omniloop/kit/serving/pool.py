"""The sessions that this process holds: how many, for how long, and letting them go."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

import structlog

from omniloop import v1
from omniloop.failures import CANCELLED, Code, failed
from omniloop.kit.driver import EngineError, NativeStateLostError
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.serving.spares import Spares
from omniloop.kit.session.connection import state_lost
from omniloop.kit.session.requests import FullSpec, read_spec
from omniloop.kit.session.session import Session
from omniloop.limits import MIB
from omniloop.service.status import CallError
from omniloop.service.tasks import Tasks, first_of

_SWEEP_SECONDS = 0.25
_DRAIN_SWEEP_SECONDS = 0.02
_LAST_ACKNOWLEDGEMENT_SECONDS = 10
_HURRIED_ACKNOWLEDGEMENT_SECONDS = 1
# Sessions that were opened ahead of a prompt that has not come.
_MAX_WARM = 4
_WARM_SECONDS = 60
# A full outbox spares small producers, until it is this many times over.
_OUTBOX_HARD_FACTOR = 2
_SMALL_SHARE = 1 / 8

log = structlog.get_logger()


class Pool:
    """Carries out the router's orders."""

    def __init__(self, runtime: Runtime) -> None:
        self.draining = False
        self.sessions: dict[str, Session] = {}
        self._runtime = runtime
        self._outbox = runtime.outbox
        self._outbox.watch(runtime.config.max_outbox_mib * MIB, self._relieve_outbox)
        self._deleting: set[str] = set()
        self._spares = Spares(runtime)
        self._tasks = Tasks()

    @property
    def is_in_use(self) -> bool:
        """Whether a router is attached, or is owed anything."""
        is_busy = any(session.is_busy for session in self.sessions.values())
        return bool(self._outbox.readers or self._outbox or is_busy)

    def session(self, session_id: str) -> Session:
        """The session, which this process now holds."""
        if session_id not in self.sessions:
            self.sessions[session_id] = Session(self._runtime, session_id, self._make_room)
        return self.sessions[session_id]

    def start_turn(self, order: v1.StartTurn) -> None:
        """Takes a turn, once. A draining process refuses it, so that its successor can have it."""
        session_id = order.session.session_id
        held = self.sessions.get(session_id)
        if (held and held.knows(order.turn_id)) or session_id in self._deleting:
            return
        if self.draining:
            self._outbox.add(v1.OutboxEntry(turn_refused=order.turn_id), session_id)
            return
        session = self.session(session_id)
        if not session.has_run and not order.session.has_history:
            with suppress(CallError):  # The turn itself will say what is wrong.
                self._spares.want(order.session, read_spec(order.session, session.record))
        session.start_turn(order)

    def cancel_turn(self, order: v1.CancelTurn) -> None:
        """Stops a turn. One whose start was lost with a stream is refused."""
        held = self.sessions.get(order.session_id)
        if held and held.knows(order.turn_id):
            held.stop_turn(order.turn_id)
        elif not any(each.stop_subagent(order.turn_id) for each in self.sessions.values()):
            self._outbox.add(v1.OutboxEntry(turn_refused=order.turn_id), order.session_id)

    def warm(self, setup: v1.SessionSetup) -> None:
        """Opens a session early, if that takes nothing from another."""
        held = self.sessions.values()
        if (
            not self.draining
            and len(held) < self._runtime.config.max_open_sessions
            and sum(self._is_warm(session) for session in held) < _MAX_WARM
        ):
            self.session(setup.session_id).warm(setup)

    def claim_spare(self, spec: FullSpec) -> str:
        """The id of an open session that a new one with this spec can become, or ""."""
        spare_id, is_current = self._spares.take(spec) or ("", False)
        if session := self.sessions.get(spare_id):
            # What it has logged was dropped, since the router did not know it.
            if is_current and not session.has_logged:
                session.used_at = time.monotonic()
                return spare_id
            self.delete(spare_id)
        return ""

    def delete(self, session_id: str) -> None:
        """Stops a session and deletes its state. A draining process minds only its own."""
        if session_id not in self._deleting and (session_id in self.sessions or not self.draining):
            session = self.session(session_id)
            self._deleting.add(session_id)
            self._tasks.spawn(self._delete(session))

    async def copy(self, request: v1.CopySessionRequest) -> None:
        """Forks a session's native state."""
        await self._runtime.require_usable()
        engine = self._runtime.engine
        self._runtime.redactor.learn_route(request.session.route)
        original = self._runtime.record(request.session.session_id)
        copy = self._runtime.record(request.new_session_id)
        spec = replace(read_spec(request.session, original), native_ref=original.native_ref())
        new = replace(spec, id=request.new_session_id, folder=copy.native_folder, native_ref=None)
        await copy.lock()
        try:
            if spec.native_ref is None:
                raise NativeStateLostError("its home has no record of the session")
            copy.save_native_ref(await engine.fork(spec, request.checkpoint, new))
        except BaseException as error:
            copy.delete()
            if isinstance(error, NativeStateLostError):
                raise state_lost(engine.display_name, str(error)) from error
            raise
        finally:
            copy.unlock()

    async def run(self, stop: asyncio.Event) -> None:
        """Releases idle sessions and keeps spares until told to stop."""
        self._tasks.spawn(asyncio.to_thread(self._runtime.delete_unused_records))
        while not stop.is_set():
            self._tend_spares()
            self._sweep()
            await first_of(stop, timeout=_SWEEP_SECONDS)
        for spare_id in list(self._spares.by_id):
            self._drop_spare(spare_id)

    async def drain(self, hurry: asyncio.Event) -> None:
        """Lets running turns finish, up to a deadline, then lets every session go."""
        self.draining = True
        if self._outbox.readers:
            # Once this is acknowledged, no turn is on its way here.
            self._outbox.add(v1.OutboxEntry(), "")
        deadline = time.monotonic() + self._runtime.config.drain_seconds
        while self._has_work() and not hurry.is_set() and time.monotonic() < deadline:
            self._sweep()
            await first_of(hurry, timeout=_DRAIN_SWEEP_SECONDS)
        cut = failed(Code.ENGINE_CRASHED, "The engine service was stopped during the turn.")
        await self._tasks.cancel()
        await asyncio.gather(*(session.shut(cut) for session in self.sessions.values()))
        await self._runtime.engine.close()
        started = time.monotonic()
        while self._outbox:
            patience = (
                _HURRIED_ACKNOWLEDGEMENT_SECONDS
                if hurry.is_set()
                else _LAST_ACKNOWLEDGEMENT_SECONDS
            )
            if time.monotonic() - started > patience:
                log.warning("outbox_abandoned", entries=len(self._outbox))
                return
            await asyncio.sleep(_DRAIN_SWEEP_SECONDS)

    def _has_work(self) -> bool:
        return bool(self._tasks or self.sessions)

    def _is_warm(self, session: Session) -> bool:
        return not session.has_run and session.id not in self._spares.by_id

    def _tend_spares(self) -> None:
        for spare_id in self._spares.surplus():
            self._drop_spare(spare_id)
        for spare_id, spare in list(self._spares.by_id.items()):
            if spare.fingerprint is not None:
                held = self.sessions.get(spare_id)
                if held is None or not (held.is_open or held.is_busy):
                    self._drop_spare(spare_id)
                continue
            model = self.sessions.get(spare.modelled_on)
            if model and model.is_busy and time.monotonic() < spare.due_at:
                continue
            if len(self.sessions) < self._runtime.config.max_open_sessions:
                spare.fingerprint = self._spares.fingerprint(spare)
            if spare.fingerprint is None:
                self._drop_spare(spare_id)
            else:
                self.session(spare_id).warm(spare.setup)

    def _drop_spare(self, spare_id: str) -> None:
        if self._spares.by_id.pop(spare_id).fingerprint is not None:
            self.delete(spare_id)

    def _sweep(self) -> None:
        now = time.monotonic()
        for session in list(self.sessions.values()):
            if session.is_busy or session.id in self._deleting:
                continue
            if session.is_open:
                patience = self._runtime.config.idle_seconds
                if self._is_warm(session):
                    patience = min(patience, _WARM_SECONDS)
                is_due = now - session.used_at > patience or session.record.is_wanted
                if self.draining or (is_due and session.is_idle):
                    session.release()
            elif session.id not in self._outbox.size_by_producer:
                # Only now, so that another process's events cannot overtake ours.
                session.record.unlock()
                del self.sessions[session.id]

    def _make_room(self) -> None:
        limit = self._runtime.config.max_open_sessions
        open_sessions = [session for session in self.sessions.values() if session.is_open]
        if len(open_sessions) >= limit:
            idle = [session for session in open_sessions if session.is_idle]
            if not idle:
                message = f"The engine has {limit} busy sessions, which is its max_open_sessions."
                raise EngineError(Code.LIMIT_EXCEEDED, message)
            spares = self._spares.by_id
            min(idle, key=lambda session: (session.id not in spares, session.used_at)).release()

    def _relieve_outbox(self, limit: int) -> None:
        sizes = self._outbox.size_by_producer
        producing = [session for session in self.sessions.values() if session.is_open]
        largest = max(producing, key=lambda session: sizes[session.id], default=None)
        if largest and (
            sizes[largest.id] > limit * _SMALL_SHARE
            or self._outbox.size > limit * _OUTBOX_HARD_FACTOR
        ):
            message = "The engine's outbox is full: the router is away, or cannot keep up."
            largest.abandon(Code.LIMIT_EXCEEDED, message)

    async def _delete(self, session: Session) -> None:
        try:
            await session.shut(CANCELLED)
            await session.record.lock()
            native_ref = session.record.native_ref()
            if native_ref is None and session.connection:
                native_ref = session.connection.native_ref
            if native_ref is not None:
                with suppress(NativeStateLostError):
                    await self._runtime.engine.delete(native_ref)
            await asyncio.to_thread(session.record.delete)
            self._outbox.add(v1.OutboxEntry(session_deleted=session.id), session.id)
        finally:
            self._deleting.discard(session.id)
