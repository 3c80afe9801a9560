"""Tells a supervisor that is stopping which sessions it waits for."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from omniloop import v1
from omniloop.client import AsyncClient
from omniloop.errors import OmniloopError

BUSY_STATES = ("running", "waiting")

_POLL_SECONDS = 0.25


async def until_only_people_are_awaited(
    home: Path, address: str, engines: Collection[str], tell: Callable[[Sequence[v1.Session]], None]
) -> None:
    """Returns once each turn that is left waits for a person, who may never come.

    It calls `tell` with the sessions that were busy at first. If it cannot ask, it never returns.
    """
    with suppress(OmniloopError):
        async with AsyncClient(address, home=home) as client:
            if busy := await _busy(client, engines):
                tell(busy)
            while busy:
                waiting = {it.id for it in busy if it.state == v1.SESSION_STATE_WAITING}
                # A subagent asks in its parent's turn, so it only seems to run.
                below = {it.id for it in busy if it.relation == v1.RELATION_SUBAGENT}
                parents = waiting | below
                if waiting and all(
                    it.id in waiting or (it.id in below and it.parent_id in parents) for it in busy
                ):
                    return
                await asyncio.sleep(_POLL_SECONDS)
                busy = await _busy(client, engines)
    await asyncio.Future()


async def _busy(client: AsyncClient, engines: Collection[str]) -> list[v1.Session]:
    found = client.list_sessions(states=BUSY_STATES, with_archived=True)
    return [it async for it in found if it.running_turn_id and it.engine in engines]
