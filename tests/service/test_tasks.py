"""A background task that fails is heard of, and one that a service needs is started again."""

import asyncio

import pytest
from structlog.testing import capture_logs

from omniloop.errors import OmniloopError
from omniloop.grammar import GrammarError
from omniloop.service.tasks import Tasks


@pytest.mark.parametrize(
    ("error", "level"),
    [
        pytest.param(GrammarError(), "error", marks=pytest.mark.expects_error("task_failed")),
        pytest.param(KeyError(), "error", marks=pytest.mark.expects_error("task_failed")),
        (OmniloopError("No such folder."), "warning"),
    ],
)
async def test_a_bug_or_a_broken_grammar_is_logged_as_an_error(error, level):
    async def fail():
        raise error

    with capture_logs() as lines:
        await asyncio.wait([Tasks().spawn(fail())])

    assert [(line["event"], line["log_level"]) for line in lines] == [("task_failed", level)]


@pytest.mark.expects_error("task_restarted")
async def test_work_that_must_keep_running_is_started_again():
    outcomes = [None, OmniloopError("The disk is away.")]

    async def work():
        if error := outcomes.pop():
            raise error

    await Tasks().keep_running(work)

    assert outcomes == []


async def test_cancelling_also_ends_a_task_that_starts_meanwhile():
    tasks = Tasks()

    async def leave_a_successor():
        try:
            await asyncio.Future()
        finally:
            tasks.spawn(asyncio.Event().wait())

    tasks.spawn(leave_a_successor())
    await asyncio.sleep(0)
    await tasks.cancel()

    assert len(tasks) == 0
