"""No call that races or follows a deletion brings the session back."""

import asyncio
from contextlib import suppress

import pytest

from omniloop import v1
from omniloop.service.status import CallError
from tests.kit.in_process import until


async def inspect(service):
    await service.calls.InspectSession(v1.InspectSessionRequest(session=service.setup("a")), None)


async def warm(service):
    service.pool.warm(service.setup("a"))


async def steer(service):
    request = v1.SteerTurnRequest(session_id="a", turn_id="t", message_id="m")
    await service.calls.SteerTurn(request, None)


async def copy_onto(service):
    request = v1.CopySessionRequest(
        session=service.setup("other"), checkpoint="0", new_session_id="a"
    )
    await service.calls.CopySession(request, None)


@pytest.mark.parametrize("call", [inspect, warm, steer, copy_onto])
@pytest.mark.parametrize("moment", ["just before", "just after the order", "after the end"])
async def test_a_deleted_session_stays_deleted(service, call, moment):
    await service.run("other", "say one")
    if call is not copy_onto:
        await service.run("a", "say one")

    late_call = asyncio.create_task(call(service)) if moment == "just before" else None
    await asyncio.sleep(0)
    service.pool.delete("a")
    if moment == "after the end":
        await until(lambda: v1.OutboxEntry(session_deleted="a") in service.entries)
    with suppress(CallError):
        await (late_call or call(service))
    await until(lambda: v1.OutboxEntry(session_deleted="a") in service.entries)
    await service.run("other", "say two")

    assert not (service.records / "a").exists()
    await until(lambda: "a" not in service.pool.sessions)
