"""Keeps one service running, through crashes and replacements."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import structlog

from omniloop.errors import OmniloopError
from omniloop.service.tasks import Tasks
from omniloop.supervisor.instance import Instance

_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30
_HEALTHY_SECONDS = 30  # A run this long resets the back-off.
_POLL_SECONDS = 0.025

log = structlog.get_logger()


class Service:
    """Starts at once. Whenever the process ends unasked, another follows after a growing delay."""

    def __init__(
        self,
        home: Path,
        name: str,
        command: Sequence[str],
        relay: Callable[[bytes], None],
        hurry: asyncio.Event,
        *,
        retry_first_start: bool = True,
    ) -> None:
        """`relay` is given its log. Once `hurry` is set, no retiring process is waited for."""
        self._retries = retry_first_start
        self.name = name
        self.command = command
        self._home = home
        self._relay = relay
        self._hurry = hurry
        self._current: Instance | None = None
        self._failure = ""
        self._instances: set[Instance] = set()
        self._keeping = Tasks()
        self._retiring = Tasks()
        self._keeping.spawn(self._keep(None))

    async def address(self) -> str:
        """Where it serves, once it does. Raises why its last start failed, if it did."""
        while not (self._current and self._current.address):
            if self._failure:
                raise OmniloopError(self._failure)
            await asyncio.sleep(_POLL_SECONDS)
        return self._current.address

    async def replace(
        self, command: Sequence[str], vet: Callable[[str], Awaitable[None]]
    ) -> Instance | None:
        """Starts a successor, and returns the process that it relieves, which then drains.

        If the successor does not start, or `vet` refuses its address, nothing changes.
        """
        successor = self._start(command)
        try:
            await successor.serve()
            await vet(successor.address)
        except OmniloopError:
            self._retiring.spawn(successor.retire(self._hurry))
            raise
        await self._keeping.cancel()
        relieved, self._current, self.command = self._current, successor, command
        self._keeping.spawn(self._keep(successor))
        if relieved:
            self._retiring.spawn(relieved.retire(self._hurry))
        return relieved

    async def stop(self) -> None:
        """Drains every process that is left."""
        await self._keeping.cancel()
        await self._retiring.cancel()
        await asyncio.gather(*(instance.retire(self._hurry) for instance in self._instances))

    def _start(self, command: Sequence[str]) -> Instance:
        instance = Instance(self._home, self.name, command, self._relay)
        self._instances = {i for i in self._instances if not i.exited.is_set()} | {instance}
        return instance

    async def _keep(self, running: Instance | None) -> None:
        delay = _FIRST_DELAY_SECONDS
        while True:
            try:
                self._current = running or self._start(self.command)
                await self._current.serve()
                self._failure, self._retries, served_at = "", True, time.monotonic()
                await self._current.exited.wait()
                problem = f"{self._current.process.name} {self._current.process.outcome}."
                if time.monotonic() - served_at > _HEALTHY_SECONDS:
                    delay = _FIRST_DELAY_SECONDS
            except OmniloopError as error:
                problem = self._failure = str(error)
            running = self._current = None
            if not self._retries:
                return
            log.warning("restarting", name=self.name, problem=problem, in_seconds=delay)
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_DELAY_SECONDS)
