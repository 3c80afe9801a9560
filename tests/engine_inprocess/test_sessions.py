"""The life of a session in the real dsh: background work, cancel, crash, fork and deletion."""

import asyncio
import shutil
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from engine_inprocess import boot_folder
from engine_inprocess.engine import DshEngine
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, NativeStateLostError, Prompt, TurnOverError
from omniloop.kit.reports import (
    Diff,
    EngineText,
    Image,
    Notice,
    SubagentBegan,
    TextDelta,
    ToolOutput,
    TurnBegan,
    TurnDone,
)
from omniloop.limits import MAX_MESSAGE_BYTES, MAX_NATIVE_LINE_BYTES
from omniloop.testing import EditFile, Gate, ReadFile, Reply, Shell, ToolCall
from omniloop.vocabulary import Sandbox
from tests.driver_harness import PNG, Session, of, write
from tests.support import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("dsh")]


def in_background(command):
    return ToolCall("bash", {"command": command, "description": "d", "run_in_background": True})


def delegate(task):
    return ToolCall("subagent", {"description": "d", "prompt": task})


def sleepers():
    """How long the commands of these tests that are still alive sleep for."""
    found = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            match process.cmdline():
                case ["sleep", seconds] if seconds.startswith("910"):
                    found.add(seconds)
    return found


async def until(check):
    await asyncio.to_thread(eventually, check)


def log_of(dsh, session):
    (log,) = dsh.engine.storage.logs.glob(f"*/{session.spec.native_ref}/*.zstd")
    return log


def native_process(session):
    return session.conversation._process.rpc.child.descendants()[0]


async def test_cancel_stops_all_that_the_turn_started_and_nothing_else(dsh):
    session = await dsh.open(sandbox=Sandbox.DANGER_FULL_ACCESS)
    dsh.model.on("@earlier", in_background("sleep 9100"), "started")
    await session.turn("@earlier")
    dsh.model.on("@task", Shell("sleep 9101"))
    stubborn = Shell("(setsid sleep 9103 &); sleep 9104")
    script = dsh.model.on("@many", in_background("sleep 9102"), delegate("@task"), stubborn)
    await session.begin("@many")
    await until(lambda: sleepers() == {"9100", "9101", "9102", "9103", "9104"})

    await session.conversation.interrupt()
    assert (await session.end()).outcome == "cancelled"
    await until(lambda: sleepers() == {"9100"})
    assert session.conversation.has_background_work
    # The ends of that work woke nobody.
    assert len(of(TurnBegan, session.reports)) == 1
    dsh.model.on("@afterwards", "fine")
    await session.turn("@afterwards")
    assert (session.texts, len(script.requests)) == (["fine"], 3)

    await session.conversation.close()
    await until(lambda: not sleepers())


async def test_a_background_command_that_ends_starts_a_turn_even_after_a_refused_prompt(dsh):
    session = await dsh.open()
    dsh.model.on("@run", in_background("until [ -e go ]; do sleep .05; done"), "started", "ended")
    await session.turn("@run")
    assert session.conversation.has_background_work
    with pytest.raises(EngineError, match="image") as refusal:
        await session.conversation.prompt(Prompt("look", [Image("image/png", PNG[:40])]))
    assert refusal.value.code is Code.INVALID_REQUEST
    (dsh.cwd / "go").touch()
    await session.until(TurnDone, 2)
    assert (len(of(TurnBegan, session.reports)), session.texts) == (2, ["started", "ended"])
    assert [notice.kind for notice in of(Notice, session.reports)] == ["background"]
    assert not session.conversation.has_background_work


async def test_cancel_stops_a_goal_from_starting_more_rounds(dsh):
    gate = Gate()
    script = dsh.model.on("@goal", "one round", Reply("another", gate))
    session = await dsh.open()
    await session.turn("/goal @goal")
    await gate.wait_reached_async()
    await session.conversation.interrupt()
    await session.wait_for(lambda: of(TurnDone, session.reports)[-1].outcome == "cancelled")
    await session.turn("/goal")
    assert "Status: paused" in of(EngineText, session.reports)[0].text
    assert len(script.requests) == 2


async def test_a_workflows_agents_are_subagents(dsh):
    dsh.model.on("@part", "my part")
    script = 'return await parallel([() => agent("@part"), () => agent("@part")])'
    meta = {"name": "both", "description": "d"}
    dsh.model.on("@workflow", ToolCall("workflow", {"script": script, "meta": meta}), "done")
    session = await dsh.open()
    await session.turn("@workflow")
    assert session.results[0].content[0].count("my part") == 2
    assert len(of(SubagentBegan, session.reports)) == 2
    assert not session.conversation.has_background_work


async def test_a_steer_after_the_turn_is_refused(dsh):
    session = await dsh.open()
    await session.turn("hello")
    with pytest.raises(TurnOverError):
        await session.conversation.steer(Prompt("too late"))


async def test_the_session_lock_is_not_unpacked_into_the_users_home(dsh):
    await (await dsh.open()).turn("hello")
    assert not list(dsh.home.rglob("node-addon-system*"))


async def test_instructions_are_not_a_template(dsh):
    await (await dsh.open(instructions="Write {{name}} as it is.")).turn("hello")
    assert dsh.model.requests[-1].system.count("Write {{name}} as it is.") == 1


async def test_an_edit_too_large_for_one_line_spares_the_process(dsh):
    # JSON takes six bytes for each of these, and the diff has the line twice.
    write(dsh.cwd / "huge", "old" + "\x1f" * (MAX_NATIVE_LINE_BYTES // 11))
    dsh.model.on("@huge", ReadFile("huge"), EditFile("huge", "old", "new"), "edited")
    session = await dsh.open()
    assert (await session.turn("@huge")).outcome == "completed"
    (diff,) = of(Diff, session.results[1].content)
    assert len(diff.unified_diff) > MAX_MESSAGE_BYTES


async def test_after_a_crash_the_context_is_there_and_the_queue_is_not(dsh):
    session = await dsh.open()
    dsh.model.on("@before", Shell("echo up; sleep 9105"))
    await session.begin("@before")
    await session.until(ToolOutput)
    steered = time.time_ns()
    await session.conversation.steer(Prompt("never answered"))
    await until(lambda: log_of(dsh, session).stat().st_mtime_ns > steered)

    native_process(session).kill()
    assert (await session.end()).code is Code.ENGINE_CRASHED
    await until(lambda: not sleepers())
    script = dsh.model.on("@after", "back")
    await (await dsh.reopen(session)).turn("@after")
    (request,) = script.requests
    assert "@before" in request.text
    assert "never answered" not in request.text


async def test_a_fork_of_a_running_session_outlives_it_and_both_leave_nothing(dsh):
    def stored():
        folder = dsh.engine.folder
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path for path in files if not path.is_relative_to(folder / "homes")}

    before = stored()
    parent = await dsh.open()
    first = await parent.turn("@alpha", [Image("image/png", PNG)])
    dsh.model.on("@beta", Shell("seq 20000"), delegate("help"), "sent")
    await parent.turn("@beta")
    await parent.wait_for(
        lambda: of(Notice, parent.reports) and isinstance(parent.reports[-1], TurnDone)
    )
    second = parent.reports[-1]
    # Two copies of the long output: the result's, and the command's own.
    assert any("spill" in path.parts for path in stored() - before)
    assert list(parent.spec.folder.glob("*stdout.log"))
    dsh.model.on("@gamma", Reply("half", Gate()))
    await parent.begin("@gamma")
    await parent.until(TextDelta)

    fork = await dsh.engine.fork(parent.spec, second.checkpoint, parent.spec)
    await dsh.kill_sessions()
    await dsh.engine.delete(parent.spec.native_ref)
    of_fork = replace(parent.spec, native_ref=fork)
    inherited = await dsh.engine.fork(of_fork, first.checkpoint, parent.spec)
    script = dsh.model.on("@delta", "seen")
    for native_ref, words in ((fork, [True, True, False]), (inherited, [True, False, False])):
        await (await dsh.open(native_ref=native_ref)).turn("@delta")
        request = script.requests[-1]
        assert [word in request.user_text for word in ("@alpha", "@beta", "@gamma")] == words
        assert len(request.images) == 1
        await dsh.kill_sessions()
        await dsh.engine.delete(native_ref)
    assert stored() == before
    assert all(any(workspace.iterdir()) for workspace in dsh.engine.storage.logs.iterdir())


async def test_a_log_that_is_deleted_under_an_open_session_is_never_a_blank_start(dsh):
    session = await dsh.open()
    await session.turn("hello")
    shutil.rmtree(log_of(dsh, session).parent)
    assert (await session.turn("still there?")).code is Code.NATIVE_STATE_LOST
    with pytest.raises(NativeStateLostError):
        await dsh.reopen(session)


async def test_a_session_passes_between_two_processes_and_the_unused_one_ends(dsh, monkeypatch):
    here = await dsh.open()
    await here.turn("the first hand")
    await here.conversation.close()

    monkeypatch.setattr("omniloop.kit.shared_process._UNUSED_SECONDS", 0.2)
    successor, there = DshEngine(dsh.engine.folder), Session(here.spec)
    try:
        there.conversation = await successor.open(there.spec, there)
        await there.turn("the second hand")
        process = native_process(there)
        await there.conversation.close()
        await until(lambda: not process.is_running())
    finally:
        await successor.close()

    await (await dsh.open(here.spec)).turn("the third hand")
    assert dsh.model.requests[-1].user_text.count(" hand") == 3


async def test_a_plugin_that_does_not_load_is_an_error(dsh, tmp_path, monkeypatch):
    broken = shutil.copytree(boot_folder._PLUGIN, tmp_path / "plugin")
    write(broken / "routes.mjs", 'import "no-such-package";')
    monkeypatch.setattr(boot_folder, "_PLUGIN", broken)
    monkeypatch.setattr("engine_inprocess.process._BOOT_TIMEOUT_SECONDS", 1)
    spec = dsh.spec()
    with pytest.raises(EngineError, match="dsh did not start"):
        await DshEngine(tmp_path / "engine").open(spec, Session(spec))
