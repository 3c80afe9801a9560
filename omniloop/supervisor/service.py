"""Keeps one service running, through crashes and replacements."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import structlog

from omniloop.errors import OmniloopError
from omniloop.service.tasks import Tasks, first_of
from omniloop.supervisor.watched_process import WatchedProcess

_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 30
_HEALTHY_SECONDS = 30  # A run this long resets the back-off.

log = structlog.get_logger()


class Service:
    """Starts a process at once, and another after a growing delay whenever one ends unasked."""

    def __init__(
        self,
        home: Path,
        name: str,
        command: Sequence[str],
        forward_log: Callable[[bytes], None],
        hurry: asyncio.Event,
        *,
        on_change: Callable[[], None] = lambda: None,
        retry_first_start: bool = True,
    ) -> None:
        """Once `hurry` is set, no draining process is waited for.

        It calls `on_change` whenever `is_serving` or `failure` may have changed.
        """
        self.name = name
        self.command = command
        self.failure: OmniloopError | None = None
        """This says why the last start failed, until a process serves."""
        self._home = home
        self._forward_log = forward_log
        self._hurry = hurry
        self._on_change = on_change
        self._retries = retry_first_start
        self._current: WatchedProcess | None = None
        self._processes: set[WatchedProcess] = set()
        self._changed = asyncio.Event()
        self._retry_now = asyncio.Event()
        self._replacing = asyncio.Lock()
        self._is_stopped = False
        self._keeping = Tasks()
        self._draining = Tasks()
        self._keeping.spawn(self._keep_running(None))

    @property
    def is_serving(self) -> bool:
        """Tells whether the current process has announced itself."""
        return bool(self._current and self._current.address)

    async def address(self) -> str:
        """Waits until the service serves, and returns where. It raises if a start has failed."""
        while not (self._current and self._current.address):
            if self.failure:
                raise OmniloopError(str(self.failure))
            self._changed.clear()
            await self._changed.wait()
        return self._current.address

    def retry_now(self) -> None:
        """Forgets a failed start and cuts the delay short, because the cause may be gone."""
        if not self.is_serving:
            self._retry_now.set()
            self._set_failure(None)

    async def replace(
        self, command: Sequence[str], check: Callable[[str], Awaitable[None]]
    ) -> WatchedProcess | None:
        """Starts a successor, and returns the process that it replaces, which then drains.

        If the successor does not start, or `check` refuses its address, nothing changes.
        """
        async with self._replacing:
            if self._is_stopped:
                raise OmniloopError(f"{self.name} was switched off in the config.")
            successor = self._start(command)
            try:
                await successor.wait_until_serving()
                await check(successor.address)
            except OmniloopError:
                self._draining.spawn(successor.drain(self._hurry))
                raise
            await self._keeping.cancel()
            replaced, self._current, self.command = self._current, successor, command
            self._keeping.spawn(self._keep_running(successor))
            if replaced:
                self._draining.spawn(replaced.drain(self._hurry))
            return replaced

    async def stop(self) -> None:
        """Drains every process that is left."""
        async with self._replacing:
            self._is_stopped = True
            await self._keeping.cancel()
            self._set_failure(OmniloopError(f"{self.name} was stopped."))
            await self._draining.cancel()
        await asyncio.gather(*(process.drain(self._hurry) for process in self._processes))

    def _start(self, command: Sequence[str]) -> WatchedProcess:
        process = WatchedProcess(self._home, self.name, command, self._forward_log)
        self._processes = {p for p in self._processes if not p.exited.is_set()} | {process}
        return process

    def _set_failure(self, failure: OmniloopError | None) -> None:
        self.failure = failure
        self._changed.set()
        self._on_change()

    async def _keep_running(self, running: WatchedProcess | None) -> None:
        delay = _FIRST_DELAY_SECONDS
        while True:
            failure = None
            self._retry_now.clear()
            try:
                self._current = running or self._start(self.command)
                await self._current.wait_until_serving()
                self._retries, served_at = True, time.monotonic()
                self._retry_now.clear()
                self._set_failure(None)
                await self._current.exited.wait()
                problem = f"{self._current.process.name} {self._current.process.outcome}."
                if time.monotonic() - served_at > _HEALTHY_SECONDS:
                    delay = _FIRST_DELAY_SECONDS
            except OmniloopError as error:
                problem, failure = str(error), error
            running = self._current = None
            if self._retry_now.is_set():  # This start began before the cause was dealt with.
                continue
            self._set_failure(failure)
            if not self._retries:
                return
            log.warning("restarting", name=self.name, problem=problem, in_seconds=delay)
            await first_of(self._retry_now, timeout=delay)
            delay = min(delay * 2, _LONGEST_DELAY_SECONDS)
