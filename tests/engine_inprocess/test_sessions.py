"""The life of a session in the real dsh: background work, cancel, crash, fork and deletion."""

import asyncio
import shutil
import time
from dataclasses import replace

import psutil
import pytest

from engine_inprocess import home
from engine_inprocess.engine import DshEngine
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, NativeStateLostError, Prompt, TurnOverError
from omniloop.kit.reports import Notice, TextDelta, ToolOutput, TurnBegan, TurnDone, TurnFailed
from omniloop.testing import Gate, Reply, Shell, ToolCall
from omniloop.vocabulary import Sandbox
from tests.engine_inprocess.harness import Session, new_spec, of_type, route_to

pytestmark = pytest.mark.asyncio(loop_scope="module")


def in_background(command):
    return ToolCall("bash", {"command": command, "description": "d", "run_in_background": True})


def sleepers(*seconds):
    """Those of these numbers that a descendant of this process is sleeping for."""
    found = set()
    for process in psutil.Process().children(recursive=True):
        try:
            found |= {n for n in seconds if process.cmdline() == ["sleep", str(n)]}
        except psutil.Error:
            continue
    return found


async def until_sleeping(*seconds):
    async with asyncio.timeout(60):
        while sleepers(*seconds) != set(seconds):
            await asyncio.sleep(0.05)


async def until_gone(*seconds):
    async with asyncio.timeout(60):
        while sleepers(*seconds):
            await asyncio.sleep(0.05)


def logs(engine):
    return {path.name for path in home.sessions_folder(engine.folder).glob("*/*")}


async def test_cancel_stops_all_that_the_turn_started_and_nothing_else(scripted, open_session):
    session = await open_session(sandbox=Sandbox.DANGER_FULL_ACCESS)
    scripted.on("earlier", in_background("sleep 9100"), "started")
    await session.turn("earlier")
    scripted.on("child's task", Shell("sleep 9101"))
    script = scripted.on(
        "start many",
        in_background("sleep 9102"),
        ToolCall("subagent", {"description": "d", "prompt": "child's task"}),
        Shell("(setsid sleep 9103 &); sleep 9104"),
    )
    await session.start("start many")
    await until_sleeping(9100, 9101, 9102, 9103, 9104)

    await session.conversation.interrupt()
    assert (await session.until(TurnDone))[-1].outcome == "cancelled"
    await until_gone(9101, 9102, 9103, 9104)
    assert sleepers(9100)
    assert session.conversation.has_background_work
    # The ends of that work woke nobody.
    scripted.on("afterwards", "fine")
    assert (await session.turn("afterwards"))[-1].outcome == "completed"
    assert (len(script.requests), len(of_type(session.reports, TurnBegan))) == (3, 3)

    await session.conversation.close()
    await until_gone(9100)


async def test_a_background_command_that_ends_starts_a_turn(scripted, open_session, cwd):
    session = await open_session()
    scripted.on("run it", in_background("until [ -e go ]; do sleep .05; done"), "started", "ended")
    await session.turn("run it")
    assert session.conversation.has_background_work
    (cwd / "go").touch()
    reports = await session.until(TurnDone)
    assert isinstance(reports[0], TurnBegan)
    assert [notice.kind for notice in of_type(reports, Notice)] == ["background"]
    assert not session.conversation.has_background_work


async def test_a_steer_after_the_turn_is_refused(open_session):
    session = await open_session()
    await session.turn("hello")
    with pytest.raises(TurnOverError):
        await session.conversation.steer(Prompt("too late"))


async def test_instructions_are_not_a_template(scripted, open_session):
    await (await open_session(instructions="Write {{name}} as it is.")).turn("hello")
    assert scripted.requests[-1].system.count("Write {{name}} as it is.") == 1


async def test_after_a_crash_the_context_is_there_and_the_queue_is_not(dsh, scripted, open_session):
    session = await open_session()
    scripted.on("before the crash", Shell("echo up; sleep 9105"))
    await session.start("before the crash")
    await session.until(ToolOutput)
    steered = time.time_ns()
    await session.conversation.steer(Prompt("never answered"))
    (log,) = home.sessions_folder(dsh.folder).glob(f"*/{session.spec.native_ref}/*.zstd")
    async with asyncio.timeout(60):
        while log.stat().st_mtime_ns < steered:
            await asyncio.sleep(0.05)

    dsh._runtimes[False].rpc.child.descendants()[0].kill()
    assert (await session.until(TurnFailed))[-1].code is Code.ENGINE_CRASHED
    await until_gone(9105)
    await session.conversation.kill()
    await session.open()
    script = scripted.on("after the crash", "back")
    await session.turn("after the crash")
    (request,) = script.requests
    assert "before the crash" in request.text
    assert "never answered" not in request.text


async def test_a_fork_of_a_running_session_outlives_it(dsh, scripted, open_session):
    before = logs(dsh)
    parent = await open_session()
    first = (await parent.turn("alpha"))[-1].checkpoint
    scripted.on("beta", ToolCall("subagent", {"description": "d", "prompt": "help"}), "sent")
    await parent.turn("beta")
    await parent.subagent_settled()
    second = of_type(parent.reports, TurnDone)[-1].checkpoint
    scripted.on("gamma", Reply("half", Gate()))
    await parent.start("gamma")
    await parent.until(TextDelta)

    fork = await dsh.fork(parent.spec, second, parent.spec)
    await parent.conversation.kill()
    await dsh.delete(parent.spec.native_ref)
    assert logs(dsh) - before == {fork}

    inherited = await dsh.fork(replace(parent.spec, native_ref=fork), first, parent.spec)
    for native_ref, words in ((fork, [True, True, False]), (inherited, [True, False, False])):
        await (await open_session(native_ref=native_ref)).turn("delta")
        text = scripted.requests[-1].user_text
        assert [word in text for word in ("alpha", "beta", "gamma")] == words


async def test_a_deleted_log_is_never_a_blank_start(dsh, open_session):
    session = await open_session()
    await session.turn("hello")
    (folder,) = home.sessions_folder(dsh.folder).glob(f"*/{session.spec.native_ref}")
    shutil.rmtree(folder)
    assert isinstance((await session.turn("still there?"))[-1], TurnFailed)
    await session.conversation.kill()
    with pytest.raises(NativeStateLostError):
        await session.open()


async def test_two_processes_on_one_folder_hand_a_session_to_and_fro(dsh, scripted, open_session):
    session = await open_session()
    other = DshEngine(dsh.folder)
    try:
        for engine, word in ((dsh, "first"), (other, "second"), (dsh, "third")):
            session.engine = engine
            await session.reopen()
            await session.turn(f"the {word} hand")
    finally:
        await other.close()
    assert scripted.requests[-1].user_text.count(" hand") == 3


async def test_a_plugin_that_does_not_load_is_an_error(scripted, tmp_path, user_home, monkeypatch):
    broken = shutil.copytree(home._PLUGIN, tmp_path / "plugin")
    (broken / "routes.mjs").write_text('import "no-such-package";')
    monkeypatch.setattr(home, "_PLUGIN", broken)
    monkeypatch.setattr("engine_inprocess.runtime._BOOT_TIMEOUT_SECONDS", 2)
    session = Session(DshEngine(tmp_path / "engine"), new_spec(tmp_path, route_to(scripted)))
    with pytest.raises(EngineError, match="dsh did not start"):
        await session.open()
