"""An idle service sleeps, and still wakes for its deadlines and for another process."""

import asyncio
import fcntl
import os

import pytest

from omniloop import v1
from tests.fake_engine import FakeConversation
from tests.kit.in_process import serving, until
from tests.support import said


def next_timer():
    """How long the event loop would sleep if nothing came from outside."""
    loop = asyncio.get_running_loop()
    times = [timer.when() for timer in loop._scheduled if not timer.cancelled()]
    return min(times, default=float("inf")) - loop.time()


def is_locked(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


async def test_an_idle_service_sets_no_timer_but_its_deadlines(tmp_path, monkeypatch):
    monkeypatch.delenv("OMNILOOP_NO_SPARES", raising=False)
    async with serving(tmp_path, spare_sessions=1) as service:
        await service.run("a", "say one")
        await until(lambda: len(service.pool.sessions) == 2)

        await until(lambda: next_timer() > 10)


async def test_a_drain_sleeps_until_its_last_turn_ends(service):
    turn = service.start("a", "hang")
    await service.first(turn, "route_selected")
    draining = asyncio.create_task(service.pool.drain(asyncio.Event()))
    await until(lambda: service.pool.draining and next_timer() > 10)

    service.cancel("a", turn)

    await asyncio.wait_for(draining, 20)
    assert not is_locked(service.records / "a")


async def test_a_session_is_let_go_when_it_has_been_idle_for_long_enough(tmp_path):
    async with serving(tmp_path, idle_seconds=0.02) as service:
        await service.run("a", "say one")

        await until(lambda: not service.pool.sessions)

        assert not is_locked(service.records / "a")
        assert said(await service.run("a", "history")) == ["say one|history"]


async def test_a_session_is_let_go_for_a_process_of_the_first_release(service):
    await service.run("a", "say one")
    await until(lambda: next_timer() > 10)

    (service.records / "a" / "wanted").touch()  # That is all that 0.1.0 does to ask.

    await until(lambda: not is_locked(service.records / "a"))


async def test_a_turn_starts_when_a_holder_lets_go_without_a_word(service):
    (service.records / "a").mkdir(parents=True)
    holder = os.open(service.records / "a", os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    turn = service.start("a", "say one")
    await until((service.records / "a" / "wanted").exists)
    assert service.events(turn) == []

    os.close(holder)

    assert (await service.first(turn, "turn_ended")).reason == v1.TURN_END_REASON_COMPLETED
    assert not (service.records / "a" / "wanted").exists()


async def test_two_processes_pass_a_session_to_and_fro(tmp_path):
    async with serving(tmp_path) as old, serving(tmp_path) as new:
        await old.run("a", "say one")
        await new.run("a", "say two")

        assert said(await old.run("a", "history")) == ["say one|say two|history"]


async def test_background_work_keeps_a_session_open_until_it_ends(tmp_path, monkeypatch):
    answers = [False, True, True]
    has_work = property(lambda _: bool(answers) and answers.pop())
    monkeypatch.setattr(FakeConversation, "has_background_work", has_work)
    async with serving(tmp_path, idle_seconds=0.01) as service:
        await service.run("a", "say one")

        await until(lambda: not service.pool.sessions)

        assert answers == []
        assert not any(entry.event.HasField("notice") for entry in service.entries)


@pytest.mark.expects_error("session_review_failed")
async def test_a_driver_that_raises_once_does_not_stop_sessions_being_let_go(tmp_path, monkeypatch):
    answers = [lambda: 1 / 0]
    has_work = property(lambda _: bool(answers) and answers.pop()())
    monkeypatch.setattr(FakeConversation, "has_background_work", has_work)
    async with serving(tmp_path, idle_seconds=0.01) as service:
        await service.run("a", "say one")

        await until(lambda: not service.pool.sessions)
