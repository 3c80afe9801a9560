"""Opens sessions before any host asks, so that a new session need not wait for a process.

A spare is like a session that has just had its first turn here, under an id of its own. The router
takes that id for the next session that is the same, unless a file that the spare read has changed.
"""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace

import structlog

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.kit.serving.deletions import Deletions
from omniloop.kit.serving.fingerprint import Fingerprint, fingerprint_of
from omniloop.kit.serving.held import HeldSessions
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session.requests import FullSpec, read_spec
from omniloop.kit.session.session import Session
from omniloop.service.status import CallError
from omniloop.service.tasks import Tasks

# A process that starts takes the processor from the turn that the spare is modelled on. So the
# spare waits for that turn to end, within a limit, and then for its end to reach the host.
_TURN_END_SECONDS = 5
_AFTER_TURN_SECONDS = 0.1

log = structlog.get_logger()


@dataclass
class _Spare:
    setup: v1.SessionSetup
    spec: FullSpec
    task: asyncio.Task[None] = field(init=False)
    fingerprint: Fingerprint | None = None
    """The state of the engine's start-up files. It is None until the spare is opened."""


class Spares:
    """Opens, hands out and drops the spares. There are none before `start` or after `stop`."""

    def __init__(
        self, runtime: Runtime, held: HeldSessions, deletions: Deletions, tasks: Tasks
    ) -> None:
        self._runtime = runtime
        self._held = held
        self._deletions = deletions
        self._tasks = tasks
        self._by_id: dict[str, _Spare] = {}
        self._limit = 0

    def start(self) -> None:
        """Allows as many spares as the config says."""
        if not os.environ.get("OMNILOOP_NO_SPARES"):
            self._limit = self._runtime.config.spare_sessions

    def stop(self) -> None:
        """Drops every spare, and allows no more."""
        self._limit = 0
        self._drop_surplus()

    def add_one_like(self, original: Session, setup: v1.SessionSetup) -> None:
        """Plans a spare like a new session, unless that would start the user's programs unasked."""
        is_trusting = setup.permissions.trust_workspace or setup.permissions.trust_user_settings
        if not self._limit or is_trusting or setup.mcp_servers or setup.HasField("worktree"):
            return
        try:
            spec = read_spec(setup, original.record)
        except CallError:  # The session's own turn will say what is wrong.
            return
        if self._find(spec) is None:
            spare = _Spare(v1.SessionSetup(), spec)
            spare.setup.CopyFrom(setup)
            spare.setup.session_id = new_id()
            spare.task = self._tasks.spawn(self._keep(spare, original))
            self._by_id[spare.setup.session_id] = spare
            self._drop_surplus()

    async def claim(self, spec: FullSpec) -> str:
        """Returns the id of an open spare that a new session with this spec can become, or ""."""
        spare = self._find(spec)
        if spare is None or spare.fingerprint is None:
            return ""
        is_current = spare.fingerprint == await self._fingerprint(spare)
        spare_id = spare.setup.session_id
        session = self._held.get(spare_id)
        if session is None or spare_id not in self._by_id:  # It was claimed or dropped meanwhile.
            return ""
        # Whatever a spare has logged is lost, since the router did not know its id.
        if not is_current or session.has_logged:
            self._drop(spare_id)
            return ""
        self._by_id.pop(spare_id).task.cancel()
        session.is_spare, session.used_at = False, asyncio.get_running_loop().time()
        self._held.review_soon(spare_id)
        return spare_id

    async def _keep(self, spare: _Spare, original: Session) -> None:
        """Opens the spare, and drops it once it has closed."""
        with suppress(TimeoutError):
            await asyncio.wait_for(original.until_settled(), _TURN_END_SECONDS)
        await asyncio.sleep(_AFTER_TURN_SECONDS)
        fingerprint = await self._fingerprint(spare)
        if fingerprint is not None and self._held.has_room:
            spare.fingerprint = fingerprint
            session = self._held.take(spare.setup.session_id)
            session.is_spare = True
            session.warm(spare.setup)
            await session.until_settled(closed=True)
        self._drop(spare.setup.session_id)

    async def _fingerprint(self, spare: _Spare) -> Fingerprint | None:
        try:
            paths = self._runtime.engine.startup_files(spare.spec)
            return None if paths is None else await asyncio.to_thread(fingerprint_of, list(paths))
        except Exception:  # This costs a spare, and must not cost the session that is being made.
            log.exception("startup_files_failed")
            return None

    def _find(self, spec: FullSpec) -> _Spare | None:
        for spare in self._by_id.values():
            if replace(spare.spec, id=spec.id, folder=spec.folder) == spec:
                return spare
        return None

    def _drop_surplus(self) -> None:
        while len(self._by_id) > self._limit:
            self._drop(next(iter(self._by_id)))

    def _drop(self, spare_id: str) -> None:
        if spare := self._by_id.pop(spare_id, None):
            spare.task.cancel()
            if spare.fingerprint is not None:
                self._deletions.begin(spare_id)
