"""One native process serves many sessions, and lasts only while it is of use."""

import asyncio
import sys
from pathlib import Path

import pytest

from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.shared_process import SharedProcess, SharedProcesses

# It answers each call after the number of seconds in its parameters, and exits on "exit".
PROGRAM = """
import json, sys, time
for line in sys.stdin:
    call = json.loads(line)
    if call["method"] == "exit":
        sys.exit(3)
    time.sleep(call["params"].get("seconds", 0))
    print(json.dumps({"id": call["id"], "result": "answered"}), flush=True)
"""


class Echo(SharedProcess):
    """Its kind is the method that it calls as it starts."""

    def __init__(self, kind):
        super().__init__("Echo")
        self.first_method = kind
        self.releases = 0
        self.released = asyncio.Event()

    async def launch(self):
        await self.rpc.child.start([sys.executable, "-IS", "-c", PROGRAM], env={}, cwd=Path("/"))
        await self.request(self.first_method, {})

    def dispatch(self, message):
        raise AssertionError(message)

    def release(self):
        self.releases += 1
        self.released.set()


class Losses(list):
    def lost(self, code, message):
        self.append((code, message))


@pytest.fixture
async def processes():
    processes = SharedProcesses(Echo)
    yield processes
    await processes.close()


async def test_sessions_of_one_kind_share_a_start_that_outlasts_a_cancelled_wait(processes):
    impatient, first, second = (asyncio.create_task(processes.get("hello")) for _ in range(3))
    await asyncio.sleep(0)
    impatient.cancel()

    assert await first is await second is not await processes.get("other")
    assert await first.result().request("hello", {}) == "answered"


async def test_a_crash_is_told_once_to_each_listener_and_the_process_is_replaced(processes):
    process, listening, gone = await processes.get("hello"), Losses(), Losses()
    process.listen("listening", listening)
    process.listen("gone", gone)
    process.stop_listening("gone")

    with pytest.raises(EngineError):
        await process.request("exit", {})
    await process.close()

    assert (listening, gone) == ([(Code.ENGINE_CRASHED, "Echo exited with status 3.")], [])
    assert process.releases == 1
    assert await processes.get("hello") is not process


async def test_a_start_that_fails_is_released_and_tried_again():
    made = []
    processes = SharedProcesses(lambda kind: made.append(Echo(kind)) or made[-1])
    for _ in range(2):
        with pytest.raises(EngineError, match="status 3"):
            await processes.get("exit")
    assert [process.releases for process in made] == [1, 1]


async def test_a_process_ends_once_it_has_no_listener_and_no_call(processes, monkeypatch):
    process, losses = await processes.get("hello"), Losses()
    monkeypatch.setattr("omniloop.kit.shared_process._UNUSED_SECONDS", 0)
    assert await process.request("slow", {"seconds": 0.05}) == "answered"
    process.listen("session", losses)
    await process.request("hello", {})
    await asyncio.sleep(0.01)
    assert process.is_usable

    process.stop_listening("session")

    await asyncio.wait_for(process.released.wait(), 60)
    assert not process.rpc.child.running
    assert not losses
