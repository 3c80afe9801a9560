"""Runs a background job whenever it is due, whatever happened the last time."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from omniloop.service.status import CallError
from omniloop.service.tasks import first_of
from router_service.notifier import Notifier
from router_service.tasks import raise_if_cancelled

Job = Callable[[], Awaitable[float | None]]
"""A job does what is due, and returns the seconds until its next deadline, if it has one."""

FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30

logger = structlog.get_logger()


async def repeat(name: str, job: Job, notifier: Notifier) -> None:
    """Runs a job now, at each of its deadlines and after each notification, until cancelled."""
    pause = FIRST_RETRY_SECONDS
    with notifier.listening() as notified:
        while True:
            notified.clear()
            try:
                seconds = await job()
            except CallError as refusal:  # The disk is full, or the database is locked.
                logger.debug("job_refused", job=name, problem=str(refusal))
                await asyncio.sleep(FIRST_RETRY_SECONDS)
            except (Exception, asyncio.CancelledError):
                raise_if_cancelled()
                logger.exception("job_failed", job=name)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
            else:
                pause = FIRST_RETRY_SECONDS
                await first_of(notified, timeout=seconds)
