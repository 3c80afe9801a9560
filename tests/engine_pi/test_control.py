"""Cancel, steer, resume and fork, where Pi's own behaviour is a trap."""

import json
import os
import signal
from dataclasses import replace

import psutil
import pytest

from engine_pi import session_file
from omniloop.failures import Code
from omniloop.kit.driver import (
    NativeStateLostError,
    Prompt,
    TurnOverError,
)
from omniloop.kit.reports import Diff, Notice, TextDelta, ToolOutput
from omniloop.testing import EditFile, Fail, Gate, ReadFile, Reply, Shell, WriteFile
from omniloop.vocabulary import Sandbox
from tests.driver_harness import PATIENCE, PNG, of, write
from tests.engine_pi.harness import tap


def started_in(folder, *command):
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            if process.cmdline()[: len(command)] == list(command) and process.cwd() == str(folder):
                found.append(process)
        except psutil.Error:
            continue
    return found


async def test_a_cancel_holds_at_any_moment_and_leaves_nothing_queued(pi):
    session = await pi.open(route=pi.route(max_retries=9), ask=True)
    session.response = None
    pi.model.on("Hang", Reply("Wait", Gate()))
    pi.model.on("Fail", Fail(500))
    pi.model.on("Write", WriteFile(pi.cwd / "file", "text"))
    script = pi.model.on("Next", "Clean")

    await session.begin("Hang")
    await session.conversation.interrupt()
    assert (await session.end()).outcome == "cancelled"

    moments = {
        "Hang": lambda: of(TextDelta, session.reports),
        "Fail": lambda: of(Notice, session.reports),
        "Write": lambda: session.asked,
    }
    for text, moment in moments.items():
        await session.begin(text)
        await session.wait_for(moment)
        await session.conversation.steer(Prompt("Never said"))
        await session.conversation.interrupt()
        assert (await session.end()).outcome == "cancelled"

    with pytest.raises(TurnOverError):
        await session.conversation.steer(Prompt("Never said"))
    await session.turn("Next")
    assert session.texts == ["Clean"]
    assert "Never said" not in script.requests[0].text


async def test_a_cancel_kills_this_turns_commands_but_not_an_earlier_turns(pi):
    def detached(seconds):
        running = "until [ $(cat /proc/$!/comm) = sleep ]; do :; done"
        return f"setsid sleep {seconds} >/dev/null 2>&1 & {running}"

    pi.model.on("First", Shell(detached(601)), "Left running")
    pi.model.on("Second", Shell(f"{detached(602)}; echo started; wait"))
    session = await pi.open(sandbox=Sandbox.DANGER_FULL_ACCESS)
    assert not session.conversation.has_background_work
    await session.turn("First")
    assert session.conversation.has_background_work

    await session.begin("Second")
    await session.until(ToolOutput)
    (earlier,), (current,) = started_in(pi.cwd, "sleep", "601"), started_in(pi.cwd, "sleep", "602")
    await session.conversation.interrupt()
    await session.end()

    current.wait(PATIENCE)
    assert started_in(pi.cwd, "sleep", "601") == [earlier]
    await session.conversation.close()
    assert not earlier.is_running()


async def test_a_steer_that_crosses_the_end_of_the_run_is_answered_in_the_same_turn(pi):
    pi.model.on("Go", "First")
    pi.model.on("More", "Second")
    session = await pi.open()
    steers = [session.conversation.steer(Prompt("More"))]

    def steer_just_before_settling(event):
        if event["type"] == "agent_settled" and steers:
            with pytest.raises(StopIteration):
                steers.pop().send(None)

    tap(session, steer_just_before_settling)
    await session.turn("Go")
    assert session.texts == ["First", "Second"]


async def test_a_killed_pi_resumes_and_forks_from_its_own_file_which_must_be_there(pi):
    pi.model.on("One", "Answer one")
    pi.model.on("Two", Shell("echo started; sleep 600"))
    script = pi.model.on("Three", "Answer three")
    session = await pi.open()
    checkpoint = (await session.turn("One")).checkpoint
    await session.begin("Two")
    await session.until(ToolOutput)
    copy = pi.spec()
    copy = replace(copy, native_ref=await pi.engine.fork(session.spec, checkpoint, copy))

    (process,) = started_in(pi.cwd, "pi")
    os.kill(process.pid, signal.SIGKILL)
    assert (await session.end()).code == Code.ENGINE_CRASHED
    path = session_file.path_of(session.spec)
    with path.open("a") as torn:
        torn.write('{"type":"message","id":"to')
    resumed = await pi.open(session.spec)
    after_the_tear = (await resumed.turn("Three")).checkpoint
    assert await pi.engine.fork(session.spec, after_the_tear, pi.spec())
    for damage in (lambda: path.write_text("junk\n"), lambda: path.write_text(""), path.unlink):
        damage()
        with pytest.raises(NativeStateLostError):
            await pi.open(session.spec)
    await (await pi.open(copy)).turn("Three")

    resumed, forked = (request.user_text.split() for request in script.requests)
    assert (resumed, forked) == (["One", "Two", "Three"], ["One", "Three"])
    with pytest.raises(NativeStateLostError):
        await pi.engine.fork(copy, "no-such-entry", pi.spec())


async def test_a_long_run_makes_no_long_line_and_live_output_never_repeats(pi):
    (pi.cwd / "dot.png").write_bytes(PNG)
    noisy = Shell("for from in 1 1501 3001; do seq $from $((from + 1499)); sleep 0.3; done")
    flood = Shell("head -c 3000000 /dev/zero | tr '\\0' x")
    pi.model.on("Go", noisy, *[flood] * 5, ReadFile("dot.png"), "a\u2028b")
    session = await pi.open()
    events = tap(session)

    await session.turn("Go")

    first = session.results[0].call_id
    live = "".join(part.text for part in of(ToolOutput, session.reports) if part.call_id == first)
    numbers = [int(line) for line in live.split()]
    assert (numbers, numbers[-1]) == (sorted(set(numbers)), 4500)
    lines = [json.dumps(event) for event in events]
    assert max(map(len, lines)) < 200_000
    assert sum('"image/png"' in line for line in lines) == 1
    assert session.texts == ["a\u2028b"]


async def test_under_landlock_only_the_approved_call_leaves_the_sandbox(pi, monkeypatch):
    assert (await pi.lose_bubblewrap(monkeypatch)).sandbox_backend == "landlock"
    notes = write(pi.cwd / "notes", "old\n")
    pi.model.on("Go", EditFile(notes, "old", "new"), Shell("echo more >> notes"), "Done")
    session = await pi.open(ask=True)

    await session.turn("Go")
    edit, shell = session.results

    (asked,) = session.asked
    assert (asked.title, json.loads(asked.arguments)["edits"][0]["newText"]) == (str(notes), "new")
    assert (edit.is_error, shell.is_error) == (False, True)
    assert "-old\n+new\n" in of(Diff, edit.content)[0].unified_diff
    assert notes.read_text() == "new\n"


async def test_a_missing_pi_names_the_command_that_installs_it(pi, monkeypatch):
    monkeypatch.setattr("engine_pi.installation.find_pi", lambda: None)
    assert (await pi.engine.describe()).problem.fix.endswith("omniloop install pi")
