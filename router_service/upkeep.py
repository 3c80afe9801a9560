"""What the router does by the clock: following the fleet, deadlines, and packing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import closing
from functools import partial
from typing import Generic, TypeVar

import structlog

from omniloop.failures import describe_problem
from omniloop.limits import MIB
from omniloop.service.status import CallError
from router_service.core import Core
from router_service.engines.fleet import Fleet
from router_service.store import StoredTurn, Transaction
from router_service.store.events import Run

K = TypeVar("K", bound=Hashable)

_WATCH_SECONDS = 0.1
_PACK_SECONDS = 1
_EXPIRE_SECONDS = 3600
_TURNS_PER_PACKING = 100
_BYTES_PER_PACKING = 1 * MIB

log = structlog.get_logger()


class Overdue(Generic[K]):
    """Times a condition, in memory, so that only the router's own running time counts."""

    def __init__(self) -> None:
        self._since: dict[K, float] = {}

    def among(self, affected: Iterable[K], seconds: float) -> list[K]:
        """Those that have been affected at every call for this long."""
        now = time.monotonic()
        self._since = {key: self._since.get(key, now) for key in affected}
        return [key for key, since in self._since.items() if now - since >= seconds]


class Upkeep:
    """The router's periodic jobs. One that fails, as on a full disk, is tried again."""

    def __init__(self, core: Core, fleet: Fleet) -> None:
        self._core = core
        self._fleet = fleet
        self._silent: Overdue[tuple[str, str]] = Overdue()
        self._stranded: Overdue[tuple[str, str]] = Overdue()

    async def run(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.gather(
            _every(_WATCH_SECONDS, self._watch),
            _every(_PACK_SECONDS, self._pack),
            _every(_EXPIRE_SECONDS, self._expire),
        )

    async def _watch(self) -> None:
        self._fleet.refresh()
        await self._fence_silent()
        await self._fail_stranded()

    async def _fence_silent(self) -> None:
        core = self._core
        heard = {epoch for epoch, instance in core.instances.by_epoch.items() if instance.connected}
        heard.update(identity.epoch for identity in self._fleet.awaiting_storage())
        epochs = core.store.committed.epochs.with_turns()
        silent = ((epoch.id, epoch.engine) for epoch in epochs if epoch.id not in heard)
        grace = core.config.get().router.engine_grace_seconds
        for epoch, engine in self._silent.among(silent, grace):
            why = f"The {engine} service was out of reach for {grace:g} s."
            await core.store.write(partial(core.scheduler.fence, epoch=epoch, why=why))

    async def _fail_stranded(self) -> None:
        core = self._core
        stranded: list[tuple[str, str]] = []
        # A home that is draining is not lost: its successor may be waiting for its port.
        expected = {each.home_id for each in core.instances.by_epoch.values() if each.draining}
        expected.update(identity.home_id for identity in self._fleet.awaiting_storage())
        for session_id, home_id in core.store.committed.turns.waiting():
            if core.instances.serving(home_id):
                await core.store.write(partial(core.scheduler.advance, session_id=session_id))
            elif home_id not in expected:
                # Timed by the turn, so that a retry does not inherit the wait of the last try.
                pending = core.store.committed.turns.pending(session_id)
                stranded += ((session_id, turn.id) for turn in pending)
        patience = core.config.get().router.prompt_wait_seconds
        for session_id, turn_id in self._stranded.among(stranded, patience):
            if stored := core.store.committed.sessions.find(session_id):
                why = describe_problem(self._fleet.absence(stored.session.engine))
                change = partial(
                    core.scheduler.give_up, session_id=session_id, turn_id=turn_id, why=why
                )
                await core.store.write(change)

    async def _pack(self) -> None:
        store = self._core.store
        while turns := store.committed.turns.unpacked(_TURNS_PER_PACKING):
            runs, whole = self._loose_runs(turns)
            packs = await asyncio.to_thread(list, map(Run.compressed, runs))
            await store.write(partial(_replace, packs, whole))

    def _loose_runs(self, turns: list[StoredTurn]) -> tuple[list[Run], list[StoredTurn]]:
        """As many runs as one packing takes, and the turns that have no more."""
        runs: list[Run] = []
        size, events = 0, self._core.store.committed.events
        for done, turn in enumerate(turns):
            with closing(events.loose(turn.session_id, turn.first_seq, turn.last_seq)) as loose:
                for run in loose:
                    if size >= _BYTES_PER_PACKING:
                        return runs, turns[:done]
                    runs.append(run)
                    size += len(run.data)
        return runs, turns

    async def _expire(self) -> None:
        await self._core.store.write(lambda transaction: transaction.tables.attachments.expire())


def _replace(packs: list[Run], whole: list[StoredTurn], transaction: Transaction) -> None:
    for pack in packs:
        transaction.tables.events.replace(pack)
    for turn in whole:
        transaction.tables.turns.note_packed(turn)


async def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except CallError as error:
            log.debug("upkeep_refused", problem=str(error))
        except Exception:
            log.exception("upkeep_failed")
        await asyncio.sleep(seconds)
