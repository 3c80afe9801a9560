"""What is particular to controlling Claude Code. tests/e2e has what all engines share."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from engine_claude import launch, temporary_files
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, NativeStateLostError, Prompt
from omniloop.kit.reports import (
    Billed,
    Diff,
    EngineText,
    Image,
    Notice,
    TextDelta,
    TurnBegan,
    TurnDone,
    TurnFailed,
)
from omniloop.testing import EditFile, Gate, ReadFile, Reply, Shell, Tokens, ToolCall, WriteFile
from omniloop.vocabulary import Sandbox
from tests.driver_harness import PNG, in_subagents, of, write
from tests.engine_claude.harness import (
    MODEL,
    agent,
    background_shell,
    processes,
    until,
)


def daemon(seconds):
    return Shell(f"setsid sleep {seconds} >/dev/null 2>&1 &")


def sleepers(session):
    ours = processes(session)
    commands = (it.info["cmdline"] for it in psutil.process_iter(["cmdline"]) if it in ours)
    return sorted(command[1] for command in commands if command and command[0] == "sleep")


async def test_lines_beyond_the_sdks_buffer_pass(claude):
    big = write(claude.cwd / "big", "first\n" + "filler\n" * 300_000)
    picture = claude.cwd / "picture.png"
    picture.write_bytes(PNG + bytes(450_000))
    head = ToolCall("Read", {"file_path": str(big), "limit": 1})
    script = claude.model.on("Go", head, EditFile(big, "first", "last"), ReadFile(picture), "Done")
    session = await claude.open(sandbox=Sandbox.WORKSPACE_WRITE, instructions="Be brief, José.")

    assert isinstance(await session.turn("Go"), TurnDone)
    _, edited, read = session.results
    assert "-first\n+last\n" in of(Diff, edited.content)[0].unified_diff
    assert of(Image, read.content)
    system = script.requests[0].system
    assert len(system) > 10_000, "Claude Code's own prompt, not the SDK's one sentence"
    assert system.count("Be brief, José.") == 1


async def test_diffs_keep_tabs(claude):
    path = write(claude.cwd / "Makefile", "all:\n\tone\n\tcut\n\t\tone\n")
    everywhere = {
        "file_path": str(path),
        "old_string": "one",
        "new_string": "$&",
        "replace_all": True,
    }
    steps = [ToolCall("Edit", everywhere), EditFile(path, "\tcut", "")]
    claude.model.on("Go", ReadFile(path), *steps, WriteFile(path, "all:\n\ttrue\n"), "Done")
    session = await claude.open(sandbox=Sandbox.WORKSPACE_WRITE)
    await session.turn("Go")

    diffs = [diff for result in session.results for diff in of(Diff, result.content)]
    assert [diff.unified_diff.partition(" @@\n")[2] for diff in diffs] == [
        " all:\n-\tone\n+\t$&\n \tcut\n-\t\tone\n+\t\t$&\n",
        " all:\n \t$&\n-\tcut\n \t\t$&\n",
        " all:\n-\t$&\n-\t\t$&\n+\ttrue\n",
    ]


async def test_work_that_died_with_its_process_is_a_notice_and_not_a_turn(claude):
    claude.model.on("Serve", background_shell("sleep 600"), "Serving")
    session = await claude.open()
    await session.turn("Serve")
    processes(session)[0].kill()
    await session.until(TurnFailed)

    session = await claude.reopen(session)
    assert "didn't finish" in (await session.until(Notice)).text
    await session.until(Billed)
    assert not of(TurnBegan | TurnDone, session.reports)
    await session.turn("  /usage")
    assert "cost" in of(EngineText, session.reports)[0].text


async def test_a_cancel_ends_its_own_turns_work_and_queue_but_no_earlier_turns(claude):
    gate, child_gate = Gate(), Gate()
    claude.model.on("Serve", background_shell("sleep 600"), daemon(601), "Serving")
    steps = [background_shell("sleep 602"), daemon(603)]
    claude.model.on("Work", *steps, agent("Child", True, model="haiku"), Reply("So far", gate))
    child = claude.model.on("Child", Reply(Shell("true"), usage=Tokens(7, 3)), Reply(child_gate))
    steer = claude.model.on("Never read", "Read after all")
    claude.model.on("Next", "Fine")
    session = await claude.open(sandbox=Sandbox.DANGER_FULL_ACCESS)
    await session.turn("Serve")

    await session.begin("Work")
    await session.until(TextDelta)
    await child_gate.wait_reached_async()
    await until(lambda: sleepers(session) == ["600", "601", "602", "603"])
    # A stopped subagent is billed from its transcript, which Claude Code writes a moment late.
    (subagent,) = session.conversation._translator._subagents.values()
    await until(lambda: session.conversation._transcript.subagent_replies(subagent.task_id))
    await session.conversation.steer(Prompt("Never read"))
    await session.conversation.interrupt()

    assert (await session.end()).outcome == "cancelled"
    await until(lambda: sleepers(session) == ["600", "601"])
    assert session.conversation.has_background_work
    await session.wait_for(lambda: of(TurnDone, in_subagents(session.reports)))
    assert of(Billed, in_subagents(session.reports))[0].usage.input_tokens == 7
    assert child.requests[0].model == MODEL, "a route may serve no Haiku"
    assert not of(TurnBegan, session.reports)
    await session.turn("Next")
    assert (session.texts, steer.requests) == (["Fine"], [])


async def test_a_cancel_before_the_first_prompt_is_read_ends_the_turn(claude):
    claude.model.on("Go", Reply(Gate()))
    claude.model.on("Next", "Fine")
    session = await claude.open()
    await session.begin("Go")
    await session.conversation.interrupt()
    assert (await session.end()).outcome == "cancelled"
    await session.turn("Next")
    assert session.texts == ["Fine"]


def test_the_next_service_clears_up_after_a_dead_one_but_not_a_live_one(tmp_path):
    records = tmp_path / "records"
    live = temporary_files.TemporaryFiles(records, tmp_path / "elsewhere")
    code = (
        "import pathlib, sys, engine_claude.temporary_files as module;"
        "print(module.TemporaryFiles(*map(pathlib.Path, sys.argv[1:])).scratch, end='')"
    )
    scratch = subprocess.check_output([sys.executable, "-c", code, records, tmp_path], text=True)

    temporary_files.remove_abandoned(records)
    assert (Path(scratch).exists(), live.scratch.exists()) == (False, True)
    live.remove()
    assert (live.scratch.exists(), [*records.iterdir()]) == (False, [])


async def test_a_fork_after_compaction_resumes_and_a_rewritten_transcript_is_lost_state(claude):
    script = claude.model.on("Go", "Long answer", "<summary>The gist</summary>", "Fine")
    session = await claude.open()
    await session.turn("/usage")
    before = await session.turn("Go")
    after = await session.turn("/compact")
    for end, compacted in ((before, False), (after, True)):
        new = claude.spec()
        native_ref = await claude.engine.fork(session.spec, end.checkpoint, new)
        fork = await claude.open(new, native_ref=native_ref)
        assert not isinstance(await fork.turn("Go on"), TurnFailed)
        said = script.requests[-1].text
        assert ("The gist" in said, "Long answer" in said) == (compacted, not compacted)

    with pytest.raises(NativeStateLostError, match="no longer holds"):
        await claude.engine.fork(session.spec, "no such message", claude.spec())

    claude.model.on("Hold", Reply(gate := Gate(), "Held"))
    await session.begin("Hold")
    await gate.wait_reached_async()
    [transcript] = session.spec.folder.rglob("*.jsonl")
    transcript.unlink()
    gate.open()
    await session.end()
    assert "Held" in transcript.read_text()
    assert (await session.turn("Go")).code is Code.NATIVE_STATE_LOST
    await claude.kill_sessions()
    with pytest.raises(NativeStateLostError, match="lacks its beginning"):
        await claude.open(session.spec)
    assert not any((claude.engine.folder / "footprints").iterdir())


async def test_startup_files_cover_what_claude_code_says_it_loaded_and_a_worktrees_head(claude):
    write(claude.home / ".claude/CLAUDE.md", "See @mine.md")
    write(claude.home / ".claude/mine.md", "Mine")
    write(claude.cwd / "CLAUDE.md", "\ufeffSee @docs/my\\ notes.md#top\r\nand @docs or me@host\r\n")
    write(claude.cwd / "docs/my notes.md", "@../CLAUDE.md @deep.md")
    write(claude.cwd / "docs/deep.md", "Deep")
    write(claude.cwd / ".claude/rules/more/rule.md", "A rule")
    session = await claude.open()

    _, loaded = await session.conversation.inspect()
    named = {path.resolve() for path in claude.engine.startup_files(session.spec)}
    assert len(loaded) == 6
    assert {Path(file.path) for file in loaded} <= named
    assert claude.cwd / "docs" not in named

    worktree = write(claude.folder / "tree/.git", "gitdir: ../workspace/.git/tree\n").parent
    named = {path.resolve() for path in claude.engine.startup_files(claude.spec(cwd=worktree))}
    assert claude.cwd / ".git/tree/HEAD" in named


async def test_a_process_that_ends_as_it_starts_is_reported_once(claude, monkeypatch):
    dying = launch.Launch(["/bin/sh", "-c", "echo No luck >&2; exit 3"], {}, claude.cwd)
    monkeypatch.setattr(launch, "prepare", lambda *_: dying)

    with pytest.raises(EngineError, match="exited with status 3: No luck"):
        await claude.open()


def test_the_service_imports_neither_the_sdk_nor_mcp():
    code = "import sys, engine_claude.engine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "engine_claude.driver" in loaded
    assert not {"claude_agent_sdk", "mcp"} & {*loaded}
