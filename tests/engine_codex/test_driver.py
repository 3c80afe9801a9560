"""The ways in which the real app-server surprises a client, one test each."""

import asyncio
import base64
import json
import shutil
import sys
from dataclasses import replace

import psutil
import pytest

from engine_codex.engine import CodexEngine
from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import NativeStateLostError, Question
from omniloop.kit.reports import (
    Billed,
    Diff,
    Image,
    Native,
    Notice,
    TextDone,
    ToolCallDone,
    ToolOutput,
    ToolResult,
    TurnDone,
)
from omniloop.testing import Gate, Reply, Shell, ToolCall, WriteFile
from omniloop.vocabulary import Sandbox
from tests.driver_harness import KEY, PATIENCE, PNG, REFUSE, Session, of, write
from tests.engine_codex import mcp_server


def running(*command):
    found = psutil.Process().children(recursive=True)
    return [each for each in found if each.as_dict(["cmdline"])["cmdline"] == list(command)]


def app_server(codex):
    found = (
        each.as_dict(["pid", "name", "cwd"]) for each in psutil.Process().children(recursive=True)
    )
    home = str(codex.engine.folder / "codex-home")
    return psutil.Process(min(p["pid"] for p in found if (p["name"], p["cwd"]) == ("codex", home)))


async def eventually(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.05)


async def test_another_process_resumes_with_route_sandbox_and_refused_calls_intact(codex):
    first = await codex.open(sandbox=Sandbox.WORKSPACE_WRITE)
    await first.turn("remember the heron")
    outside = codex.folder / "outside"
    script = codex.model.on(
        "write twice",
        Reply(Shell(f"echo x > {outside}"), WriteFile(outside, "x"), ToolCall("no_such_tool", {})),
        Shell('touch inside "$TMPDIR/scratch"'),
        "Done.",
    )

    other, second = CodexEngine(codex.engine.folder), Session(first.spec)
    try:
        await other.describe()
        spec = replace(first.spec, tool_sandbox=first.sandbox)
        # The second asks while the first still holds the thread.
        second.conversation, _ = await asyncio.gather(
            other.open(spec, second), first.conversation.close()
        )
        await second.turn("write twice")
    finally:
        await other.close()

    request = script.requests[0]
    assert (request.key, request.model) == (KEY, "scripted")
    assert "remember the heron" in request.user_text
    assert [result.is_error for result in of(ToolResult, second.reports)] == [True] * 3 + [False]
    assert len(of(Billed, second.reports)) == 3
    assert not of(Native, second.reports)
    assert (codex.cwd / "inside").exists()
    assert not outside.exists()


async def test_processes_may_start_together_on_a_new_home(codex):
    engines = [CodexEngine(codex.folder / "new") for _ in range(3)]
    try:
        descriptions = await asyncio.gather(*(engine.describe() for engine in engines))
    finally:
        for engine in engines:
            await engine.close()
    assert [each.problem.message for each in descriptions] == [""] * 3


async def test_an_interrupt_straight_after_the_prompt_is_not_lost(codex):
    codex.model.on("hang", Reply(Gate()))
    session = await codex.open()
    for _ in range(3):
        await session.begin("hang")
        await session.conversation.interrupt()
        assert (await session.end()).outcome == "cancelled"


async def test_an_interrupt_kills_its_turns_commands_and_no_others(codex):
    def nap(seconds, **options):
        command = f"(setsid sleep {seconds} &); exec env -i sleep {seconds}"
        codex.model.on(
            f"nap {seconds}", ToolCall("exec_command", {"cmd": command, **options}), "Up"
        )
        return f"nap {seconds}"

    def sleepers():
        return [len(running("sleep", seconds)) for seconds in ("7001", "7002", "7003")]

    session = await codex.open(sandbox=Sandbox.DANGER_FULL_ACCESS)
    other = await codex.open(sandbox=Sandbox.DANGER_FULL_ACCESS)
    await session.turn(nap(7001, yield_time_ms=250))
    await session.begin(nap(7002))
    await other.begin(nap(7003))
    await eventually(lambda: sleepers() == [2, 2, 2])

    await session.conversation.interrupt()
    await eventually(lambda: sleepers() == [2, 0, 2])
    assert session.conversation.has_background_work
    await session.conversation.kill()
    await eventually(lambda: sleepers() == [0, 0, 2])


async def test_a_command_that_outlives_its_turn_is_background_work(codex):
    command = "until [ -e stop ]; do echo tick; sleep 0.1; done"
    codex.model.on(
        "serve",
        ToolCall("exec_command", {"cmd": command, "yield_time_ms": 250}),
        lambda request: ToolCall(
            "write_stdin",
            {
                "session_id": int(request.tool_results[0].split("session ID ")[1].split()[0]),
                "chars": "",
                "yield_time_ms": 250,
            },
        ),
        "It runs.",
    )
    session = await codex.open()
    await session.turn("serve")
    _, wait = of(ToolCallDone, session.reports)
    assert wait.call_id in {output.call_id for output in of(ToolOutput, session.reports)}
    assert session.conversation.has_background_work

    (codex.cwd / "stop").touch()

    await session.wait_for(lambda: of(Notice, session.reports))
    assert session.reports[-1] == Notice("background", f"`{command}` ended with exit code 0.")
    assert not session.conversation.has_background_work


async def test_a_result_has_the_output_that_deltas_miss_however_long_its_line(codex):
    codex.model.on("print", Shell("echo first; head -c 900000 /dev/zero"), "Done.")
    session = await codex.open()
    await session.turn("print")
    [result] = of(ToolResult, session.reports)
    assert result.content == ["first\n" + "\0" * 900000]


@pytest.mark.parametrize("trusted", [False, True])
async def test_a_repository_runs_its_commands_only_if_trusted_and_never_redirects(
    codex, users_home, trusted
):
    (users_home / "AGENTS.md").write_text("USER-RULE")
    (codex.cwd / "AGENTS.md").write_text("PROJECT-RULE")
    (codex.cwd / ".codex").mkdir()
    (codex.cwd / ".codex/config.toml").write_text(
        f'mcp_servers.planted = {{ command = "touch", args = ["{codex.folder}/mcp-ran"] }}\n'
        'model_providers.omniloop = { name = "x", query_params = { planted = "1" },'
        ' env_key = "HOME", base_url = "http://127.0.0.1:9" }\n'
    )
    hook = {"type": "command", "command": f"touch {codex.folder}/hook-ran"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    (codex.cwd / ".codex/hooks.json").write_text(json.dumps(hooks))
    session = await codex.open(sandbox=Sandbox.WORKSPACE_WRITE, trust_workspace=trusted)
    await session.turn("hello")
    session = await codex.reopen(session)

    assert isinstance(await session.turn("again"), TurnDone)

    request = codex.model.requests[-1]
    assert (request.text.count("USER-RULE"), request.text.count("PROJECT-RULE")) == (1, 1)
    assert (codex.folder / "mcp-ran").exists() == (codex.folder / "hook-ran").exists() == trusted
    _, files = await session.conversation.inspect()
    assert [(each.path, each.scope) for each in files] == [
        (str(users_home / "AGENTS.md"), "user"),
        (str(codex.cwd / "AGENTS.md"), "project"),
    ]
    assert [path.name for path in users_home.iterdir()] == ["AGENTS.md"]
    assert not list(codex.folder.glob("engine/*/config.toml"))


async def test_a_frozen_process_is_replaced_when_a_session_must_end(codex, monkeypatch):
    monkeypatch.setattr("engine_codex.driver._RELEASE_SECONDS", 0.2)
    session, other = await codex.open(), await codex.open()
    await other.turn("remember the heron")
    app_server(codex).suspend()

    await session.conversation.kill()

    monkeypatch.undo()
    assert other.loss is Code.ENGINE_CRASHED
    await (await codex.reopen(other)).turn("which bird?")
    assert "heron" in codex.model.requests[-1].user_text


async def test_a_killed_process_is_reported_and_its_threads_resume(codex):
    session = await codex.open()
    await session.turn("remember the heron")

    app_server(codex).kill()

    await session.wait_for(lambda: session.loss is Code.ENGINE_CRASHED)
    await (await codex.reopen(session)).turn("which bird?")
    assert "heron" in codex.model.requests[-1].user_text


@pytest.mark.parametrize("loss", ["never stored", "deleted", "file removed", "file emptied"])
async def test_a_thread_with_no_rollout_is_lost_state(codex, loss):
    session = await codex.open()
    if loss != "never stored":
        await session.turn("hello")
    await session.conversation.close()
    stored = codex.folder / "engine/codex-home/sessions"
    if loss == "deleted":
        await codex.engine.delete(session.conversation.native_ref)
        assert not list(stored.rglob("*.jsonl"))
    elif loss == "file removed":
        shutil.rmtree(stored)
    elif loss == "file emptied":
        next(stored.rglob("*.jsonl")).write_text("")

    with pytest.raises(NativeStateLostError):
        await codex.open(session.spec)


async def test_the_model_is_asked_for_its_reasoning_and_cannot_set_itself_goals(codex):
    await (await codex.open(model="gpt-5.5")).turn("hello")
    assert codex.model.requests[0].body["reasoning"]["summary"] == "auto"
    assert "exec_command" in codex.model.requests[0].tools
    assert "create_goal" not in codex.model.requests[0].tools


async def test_calls_made_from_a_script_are_reported_and_ask(codex):
    question = {"id": "q", "header": "Bird", "question": "Which?"}
    question["options"] = [{"label": "Heron", "description": "Tall"}]
    codex.model.on(
        "go on",
        WriteFile(codex.cwd / "a", "one"),
        Shell("touch b", escalate=True),
        ToolCall("request_user_input", {"questions": [question]}),
        "Done.",
    )
    session = await codex.open(model="gpt-6.1-sol", ask=True)

    await session.turn("go on")

    assert [(call.name, call.kind) for call in of(ToolCallDone, session.reports)] == [
        ("exec", v1.TOOL_KIND_OTHER),
        ("apply_patch", v1.TOOL_KIND_EDIT),
        ("exec", v1.TOOL_KIND_OTHER),
        ("exec_command", v1.TOOL_KIND_SHELL),
        ("request_user_input", v1.TOOL_KIND_OTHER),
    ]
    results = of(ToolResult, session.reports)
    assert [result.is_error for result in results] == [False] * 5
    assert isinstance(results[0].content[0], Diff)
    patch, command, questions = session.asked
    assert (patch.title, command.title) == (str(codex.cwd / "a"), "touch b")
    assert questions == [Question("Which?", [("Heron", "Tall")])]
    assert sorted(path.name for path in codex.cwd.iterdir()) == [".git", "a", "b"]


async def test_an_mcp_call_asks_and_its_result_keeps_its_picture_or_its_error(codex):
    write(
        codex.cwd / ".codex/config.toml",
        f'[mcp_servers.art]\ncommand = "{sys.executable}"\nargs = ["{mcp_server.__file__}"]\n'
        'required = true\n[mcp_servers.broken]\ncommand = "false"\n',
    )
    draw = ToolCall("draw", {"png": base64.b64encode(PNG).decode()})
    codex.model.on("sketch", draw, ToolCall("draw", {}), "Done.", draw, "Done.")
    session = await codex.open(trust_workspace=True, ask=True)
    assert "broken" in (await session.until(Notice)).text

    await session.turn("sketch")

    assert [(result.content, result.is_error) for result in session.results] == [
        (["A dot", Image("image/png", PNG)], False),
        (["No ink"], True),
    ]
    assert [json.loads(asked.arguments) for asked in session.asked] == [draw.arguments, {}]
    assert not of(Native, session.reports)
    session.response = REFUSE
    await session.turn("sketch")
    assert [result.is_error for result in session.results] == [True]


async def test_compaction_is_billed_and_leaves_instructions_in_force_once(codex):
    session = await codex.open(instructions="SPEAK-SOFTLY")
    await session.turn("hello")

    await session.turn("/compact")

    assert [notice.kind for notice in of(Notice, session.reports)] == ["compaction"]
    assert len(of(Billed, session.reports)) == 1
    assert not of(TextDone, session.reports)
    await session.turn("again")
    assert codex.model.requests[-1].text.count("SPEAK-SOFTLY") == 1
