"""Nothing grows without bound, nothing large is done in one step, and an idle router sleeps."""

import asyncio
from datetime import timedelta

from omniloop import v1
from router_service.engines.orders import Orders
from router_service.jobs import packing
from router_service.store import engines
from router_service.store.copying import LogCopy
from router_service.store.table import STEP_BYTES
from tests.router.in_process import until

TURN_BYTES = 2 * STEP_BYTES


async def test_others_are_served_during_a_fork_which_no_host_sees_until_it_is_whole(
    rig, monkeypatch
):
    large, other = await rig.new_session(), await rig.new_session()
    for _ in range(3):
        await rig.run(large, f"large {TURN_BYTES}")
    step, steps, may_go_on = LogCopy.step, [], []

    def held_step(copy, tables):
        steps.append(copy.target_id)
        return step(copy, tables) if may_go_on or len(steps) < 3 else True

    monkeypatch.setattr(LogCopy, "step", held_step)
    forking = asyncio.create_task(rig.client.fork_session(large))
    await until(lambda: len(steps) > 3)
    (copied,) = rig.query("SELECT count(*) FROM events WHERE session_id = ?", steps[0])[0]

    assert 0 < copied < rig.query("SELECT count(*) FROM events WHERE session_id = ?", large)[0][0]
    assert (await rig.run(other, "say Hi")).text == "Hi"
    assert {session.id async for session in rig.client.list_sessions()} == {large, other}
    may_go_on.append(True)
    fork = await forking
    assert [e.message for e in await rig.log(fork.id)] == [e.message for e in await rig.log(large)]

    for session_id in (large, fork.id):
        await rig.client.delete_session(session_id)
    for table in ("events", "messages", "turns"):
        assert rig.query(f"SELECT DISTINCT session_id FROM {table}") == [(other,)]


async def test_old_epochs_and_deletions_that_no_home_confirms_are_forgotten(rig, monkeypatch):
    monkeypatch.setattr(engines, "KEPT_EPOCHS", 2)
    monkeypatch.setattr(engines, "DELETION_PATIENCE", timedelta(0))
    sessions = []
    for _ in range(4):
        await rig.stop("fake")
        await rig.start_engine()
        sessions.append(await rig.new_session())
    await rig.stop("fake")
    for session_id in sessions:
        await asyncio.sleep(0.002)  # The times in the table are whole milliseconds.
        await rig.client.delete_session(session_id)

    assert rig.query("SELECT count(*) FROM epochs") == [(2,)]
    assert rig.query("SELECT session_id FROM deletions") == [(sessions[-1],)]


async def test_an_idle_router_sets_no_timer_for_the_next_minute(rig, monkeypatch):
    monkeypatch.setattr(packing, "DELAY_SECONDS", 0)
    await rig.run(await rig.new_session(), "say Hi")
    loop = asyncio.get_running_loop()

    def soon():
        timers = (timer for timer in loop._scheduled if not timer.cancelled())
        return [timer for timer in timers if timer.when() < loop.time() + 60]

    await until(lambda: len(soon()) == 1)  # That one is `until`'s own limit.


async def test_an_acknowledgement_does_not_wait_behind_orders():
    orders, large = Orders(), v1.AttachRequest(start_turn={"context": "large"})
    orders.put(large)
    orders.acknowledge(v1.AttachResponse(cursor=7))
    assert [await orders.get() for _ in range(2)] == [v1.AttachRequest(acknowledge=7), large]
