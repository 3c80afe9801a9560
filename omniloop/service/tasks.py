"""Background tasks that are neither forgotten nor silent when they fail."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import structlog

from omniloop.errors import OmniloopError

T = TypeVar("T")

log = structlog.get_logger()


class Tasks:
    """A set of tasks. Unlike in a `TaskGroup`, one that fails does not cancel the others."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._done)
        return task

    async def cancel(self) -> None:
        """Cancels them all, and waits until they have ended."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _done(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, OmniloopError):
            log.warning("task_failed", problem=str(error))
        elif error:
            log.error("task_failed", exc_info=error)


async def first_of(*events: asyncio.Event, timeout: float | None = None) -> None:
    """Waits until one of the events is set, or the time is up."""
    if any(event.is_set() for event in events):
        return
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
