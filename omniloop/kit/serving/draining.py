"""Winds an engine service down without losing a turn or an event."""

import asyncio

import structlog

from omniloop import v1
from omniloop.failures import Code, failed
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.serving.held import HeldSessions
from omniloop.kit.serving.runtime import Runtime
from omniloop.service.tasks import Tasks, first_of

_LAST_ACKNOWLEDGEMENT_SECONDS = 10
_HURRIED_ACKNOWLEDGEMENT_SECONDS = 1

log = structlog.get_logger()


async def drain(runtime: Runtime, held: HeldSessions, tasks: Tasks, hurry: asyncio.Event) -> None:
    """Lets running turns finish until `drain_seconds` or `hurry`, and then ends what is left."""
    held.begin_draining()
    if runtime.outbox.readers:
        # Once the router has acknowledged this, no turn is on its way here.
        runtime.outbox.add(v1.OutboxEntry(), "")
    await first_of(held.none_left, hurry, timeout=runtime.config.drain_seconds)
    cut = failed(Code.SHUTDOWN, "The engine service was stopped during the turn.")
    await tasks.cancel()
    await asyncio.gather(*(session.shut(cut) for session in held))
    await runtime.close()
    await _until_acknowledged(runtime.outbox, hurry)


async def _until_acknowledged(outbox: Outbox, hurry: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    started = loop.time()
    while outbox:
        if hurry.is_set():
            patience, events = _HURRIED_ACKNOWLEDGEMENT_SECONDS, [outbox.emptied]
        else:
            patience, events = _LAST_ACKNOWLEDGEMENT_SECONDS, [outbox.emptied, hurry]
        if (seconds_left := started + patience - loop.time()) <= 0:
            log.warning("outbox_abandoned", entries=len(outbox))
            return
        await first_of(*events, timeout=seconds_left)
