"""Passes each of the router's orders to the session or the part that it concerns."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial

from omniloop import v1
from omniloop.kit.serving.copies import copy_session
from omniloop.kit.serving.deletions import Deletions
from omniloop.kit.serving.draining import drain
from omniloop.kit.serving.held import HeldSessions
from omniloop.kit.serving.overflow import abandon_largest_producer
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.serving.spares import Spares
from omniloop.kit.serving.workspace_calls import WorkspaceCalls
from omniloop.kit.session.delivery import turn_over
from omniloop.kit.session.requests import FullSpec, checked_id
from omniloop.kit.session.session import Session
from omniloop.limits import MIB
from omniloop.service.status import CallError, Reason
from omniloop.service.tasks import Tasks


class Pool:
    """All the sessions of one engine service. Call `run`, and then `drain`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._outbox = runtime.outbox
        self._tasks = Tasks()
        self._held = HeldSessions(runtime)
        self._deletions = Deletions(runtime, self._held, self._tasks)
        self.workspaces = WorkspaceCalls(runtime, self._held, self._deletions)
        self._spares = Spares(runtime, self._held, self._deletions, self._tasks)
        relieve = partial(abandon_largest_producer, self._outbox, self._held)
        self._outbox.watch(runtime.config.max_outbox_mib * MIB, relieve)

    @property
    def sessions(self) -> Mapping[str, Session]:
        """The sessions that this process holds at this moment, by id."""
        return {session.id: session for session in self._held}

    @property
    def draining(self) -> bool:
        """Whether the service is shutting down, and so refuses new turns."""
        return self._held.is_draining

    @property
    def is_in_use(self) -> bool:
        """Whether a router is attached, or is owed anything."""
        is_busy = any(session.is_busy for session in self._held)
        return bool(self._outbox.readers or self._outbox or is_busy)

    async def run(self, stop: asyncio.Event) -> None:
        """Keeps spares and watches the sessions' folders, until it is told to stop."""
        self._runtime.folder_watch.open()
        self._tasks.spawn(asyncio.to_thread(self._runtime.delete_unused_records))
        self._spares.start()
        await stop.wait()
        self._spares.stop()

    async def drain(self, hurry: asyncio.Event) -> None:
        """Lets running turns finish, up to a deadline, and then lets every session go."""
        try:
            await drain(self._runtime, self._held, self._tasks, hurry)
        finally:
            self._runtime.folder_watch.close()

    def start_turn(self, order: v1.StartTurn) -> None:
        """Takes a turn, once. A draining process refuses it, so that its successor can have it."""
        session_id = order.session.session_id
        held = self._held.get(session_id)
        if (held and held.turns.knows(order.turn_id)) or self._deletions.is_in_progress(session_id):
            return
        if self.draining:
            self._outbox.add(v1.OutboxEntry(turn_refused=order.turn_id), session_id)
            return
        # Orders cannot be late, so this revives an id only if the router went back to a backup.
        self._deletions.forget(session_id)
        session = self._held.take(session_id)
        is_new = not session.has_run and not order.session.has_history
        session.start_turn(order)
        if is_new:
            self._spares.add_one_like(session, order.session)

    def cancel_turn(self, order: v1.CancelTurn) -> None:
        """Stops a turn. It refuses one whose start was lost with a broken stream."""
        held = self._held.get(order.session_id)
        if held and held.turns.knows(order.turn_id):
            held.turns.stop(order.turn_id)
        elif not any(session.stop_subagent(order.turn_id) for session in self._held):
            self._outbox.add(v1.OutboxEntry(turn_refused=order.turn_id), order.session_id)

    def stop_unlisted(self, open_turn_ids: Sequence[str]) -> None:
        """Stops the turns that the router has closed while it was out of touch."""
        for session in self._held:
            session.stop_unlisted(open_turn_ids)

    def warm(self, setup: v1.SessionSetup) -> None:
        """Opens a session ahead of its prompt, if that takes nothing from another."""
        is_wanted = not self.draining and not self._deletions.is_deleted(setup.session_id)
        if is_wanted and self._held.has_room_to_warm:
            self._held.take(setup.session_id).warm(setup)

    def delete(self, session_id: str) -> None:
        """Stops a session, and deletes its state."""
        self._deletions.begin(session_id)

    async def claim_spare(self, spec: FullSpec) -> str:
        """Returns the id of an open spare that a new session with this spec can become, or ""."""
        return await self._spares.claim(spec)

    async def inspect(self, setup: v1.SessionSetup) -> v1.InspectSessionResponse:
        """Opens a session, and returns what the engine has loaded for it."""
        self._deletions.refuse_if_deleted(setup.session_id)
        return await self._held.take(setup.session_id).inspect(setup)

    async def copy(self, request: v1.CopySessionRequest) -> None:
        """Copies a session's native state for a fork."""
        await copy_session(self._runtime, self._deletions, request)

    async def steer(self, request: v1.SteerTurnRequest) -> None:
        """Adds words to a running turn."""
        session = self._held.get(checked_id(request.session_id))
        if session is None:
            raise turn_over()
        await session.steer(request)

    def resolve(self, request: v1.ResolveInteractionRequest) -> None:
        """Answers an open interaction, which may be in a subagent's log."""
        for session in self._held:
            if session.interactions.is_open(request.session_id, request.interaction_id):
                session.interactions.respond(request.interaction_id, request.response)
                return
        message = "That interaction is not open: it was answered or withdrawn, or never existed."
        raise CallError(Reason.INTERACTION_NOT_OPEN, message)
