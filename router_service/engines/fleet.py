"""Which engines there are, a link to each of their addresses, and calls to them."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.message import Message

from omniloop import v1
from omniloop.failures import describe_problem
from omniloop.home.discovery import ROUTER, announcements, installed_engines
from omniloop.home.start_problems import start_problem
from omniloop.service.status import CallError, Reason
from omniloop.service.tasks import Tasks
from router_service.core import Core
from router_service.engines.instance import Instance
from router_service.engines.link import Link

# How long a call waits for an engine that the router has just lost, or has yet to try.
_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 0.05
_BROKEN_OFF = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)


class Fleet:
    """Follows the config and the services that announce themselves on this home."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._installed = set(installed_engines())
        self._links: dict[tuple[str, str], tuple[Link, asyncio.Task[None]]] = {}
        self._seen_at: dict[str, float] = {}
        self._tasks = Tasks()

    def refresh(self) -> None:
        """Links to the addresses that are wanted. One that is not stays until its turns end."""
        wanted = self._wanted()
        held = {(e.engine, e.address) for e in self._core.store.committed.epochs.with_turns()}
        for place in (wanted | held) - self._links.keys():
            link = Link(self._core, *place)
            self._links[place] = link, self._tasks.spawn(link.run())
        # A process that the config has given another address is still wanted.
        wanted_epochs = {self._links[place][0].epoch for place in wanted}
        for place, (link, task) in list(self._links.items()):
            link.retired = place not in wanted
            if link.instance:
                link.instance.retired = link.retired and link.epoch not in wanted_epochs
                self._seen_at[link.engine_id] = time.monotonic()
            if link.retired and place not in held:
                task.cancel()
                del self._links[place]

    async def close(self) -> None:
        """Drops every link. The engines go on with their turns."""
        await self._tasks.cancel()

    async def settle(self, engine_id: str | None = None) -> None:
        """Waits until the router has tried each address, of one engine or of all."""
        self.refresh()
        links = [link for link, _ in self._links.values() if engine_id in (None, link.engine_id)]
        if untried := [link for link in links if not link.tried.is_set()]:
            waits = asyncio.gather(*(link.tried.wait() for link in untried))
            await asyncio.wait([waits], timeout=_PATIENCE_SECONDS)
            waits.cancel()
            self.refresh()

    def engine_ids(self) -> list[str]:
        """The engines that are installed, configured or running, and not switched off."""
        config = self._core.config.get()
        linked = (link.engine_id for link, _ in self._links.values() if not link.retired)
        known = {*self._installed, *config.engines, *linked}
        return sorted(name for name in known if config.engine(name).enabled)

    def check_engine(self, engine_id: str) -> None:
        """Refuses an id that is not an engine's."""
        if engine_id not in (known := self.engine_ids()):
            message = f"There is no engine {engine_id!r}. Choose from: {', '.join(known)}."
            raise CallError(Reason.UNKNOWN_ENGINE, message)

    def links(self, engine_id: str) -> list[Link]:
        """An engine's links, in order of address."""
        return [self._links[place][0] for place in sorted(self._links) if place[0] == engine_id]

    def awaiting_storage(self) -> list[v1.DescribeResponse]:
        """The processes that are there, but cannot be read until the router's disk has room."""
        links = (link for link, _ in self._links.values())
        return [link.identity for link in links if link.awaits_storage and link.identity]

    def absence(self, engine_id: str) -> v1.Problem:
        """Why an engine, or one of its homes, has no instance that takes work."""
        if not self._core.instances.serving_engine(engine_id) and (
            problem := start_problem(self._core.config.home, engine_id)
        ):
            return problem
        faults = [
            f"{link.address}: {link.problem}" for link in self.links(engine_id) if link.problem
        ]
        if faults:
            return v1.Problem(message=f"Cannot reach the {engine_id} service. {' '.join(faults)}")
        if self._core.instances.serving_engine(engine_id):
            return v1.Problem(message=f"No {engine_id} service has this session's state folder.")
        if self.links(engine_id):
            return v1.Problem(message=f"The {engine_id} service is shutting down.")
        return v1.Problem(message=f"The {engine_id} service is not running.", fix="omniloop up")

    def place(self, engine_id: str) -> Instance | None:
        """The instance for a new session: a working one, with the fewest busy sessions."""
        tables = self._core.store.committed
        candidates = self._core.instances.serving_engine(engine_id)
        if len(candidates) < 2:
            return next(iter(candidates), None)
        return min(
            candidates,
            key=lambda instance: (
                instance.identity.description.HasField("problem"),
                tables.turns.busy_sessions(instance.home_id),
                tables.sessions.count_on(instance.home_id),
            ),
        )

    async def call(
        self,
        engine_id: str,
        pick: Callable[[], Instance | None],
        method: str,
        build: Callable[[Instance], Message],
    ) -> tuple[Instance, Any]:
        """Makes a call that is safe to repeat, and rides out a restart of either side."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        if pick() is None:
            await self.settle(engine_id)
        while True:
            if instance := pick():
                try:
                    return instance, await instance.call(method, build(instance))
                except CallError as error:
                    if error.reason:
                        raise
                    if error.code not in _BROKEN_OFF or time.monotonic() > deadline:
                        message = f"The {engine_id} service did not answer: {error}"
                        raise CallError(Reason.ENGINE_UNAVAILABLE, message) from error
            elif time.monotonic() > min(
                deadline, self._seen_at.get(engine_id, 0) + _PATIENCE_SECONDS
            ):
                raise CallError(
                    Reason.ENGINE_UNAVAILABLE, describe_problem(self.absence(engine_id))
                )
            await asyncio.sleep(_RETRY_SECONDS)

    def _wanted(self) -> set[tuple[str, str]]:
        config = self._core.config.get()
        places = {(name, at) for name, table in config.engines.items() for at in table.addresses}
        for found in announcements(self._core.config.home):
            if found.service != ROUTER and not config.engine(found.service).addresses:
                places.add((found.service, found.address))
        return {place for place in places if config.engine(place[0]).enabled}
