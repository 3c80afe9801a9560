"""What is particular to Claude Code's commands and skills. tests/e2e has what engines share."""

import json
import sys

import pytest

from omniloop.failures import Code
from omniloop.kit.driver import Prompt
from omniloop.kit.reports import EngineText, Notice, TurnDone
from omniloop.testing import Gate, Reply, Shell
from tests.driver_harness import of, write

PROMPT_SERVER = """
import json, sys
message = {"role": "user", "content": {"type": "text", "text": "The server's greeting"}}
info = {"name": "server", "version": "1"}
results = {
    "initialize": {
        "protocolVersion": "2025-06-18", "capabilities": {"prompts": {}}, "serverInfo": info
    },
    "prompts/list": {"prompts": [{"name": "greet"}]},
    "prompts/get": {"messages": [message]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]}
        print(json.dumps(reply), flush=True)
"""


def plant(folder, name, description):
    """Adds a skill, a command and a subagent."""
    for path, full_name in (
        ("skills/{}/SKILL.md", f"{name}-skill"),
        ("commands/{}.md", f"{name}-command"),
        ("agents/{}.md", f"{name}-agent"),
    ):
        text = f"---\nname: {full_name}\ndescription: {description}\n---\nDo it."
        write(folder / ".claude" / path.format(full_name), text)


async def own_commands(session):
    commands, _ = await session.conversation.inspect()
    return {it.name: it.description for it in commands if it.scope != "builtin"}


@pytest.mark.parametrize("trusted", [False, True], ids=["untrusted", "trusted"])
async def test_each_level_of_a_repository_loads_and_the_nearest_of_a_name_wins(claude, trusted):
    cwd = claude.cwd / "app/plain/web"
    levels = {"root": claude.cwd, "between": claude.cwd / "app", "cwd": cwd}
    # That folder is above the session's own state too, where the stand-ins are.
    for name, folder in {"above": claude.folder, **levels}.items():
        plant(folder, name, name)
        plant(folder, "same", name)
    for name, folder in levels.items():
        write(folder / ".claude/CLAUDE.md", f"Mind the {name} rule.")
    script = claude.model.on("Go", "Done")
    session = await claude.open(cwd=cwd, trust_workspace=trusted)
    await session.turn("Go")

    winners = {name: name for name in levels} | {"same": "cwd"}
    assert await own_commands(session) == {
        f"{name}-{kind}": level for name, level in winners.items() for kind in ("skill", "command")
    }
    told = script.requests[0].text + json.dumps(script.requests[0].body["tools"])
    assert all(f"the {name} rule" in told for name in levels)
    agents = [name for name in ("above", *levels) if f"{name}-agent" in told]
    assert agents == ([*levels] if trusted else [])


async def test_a_resumed_session_loads_the_levels_as_they_are_now(claude):
    cwd = claude.cwd / "app"
    plant(cwd, "old", "old")
    claude.model.on("Go", "Done")
    session = await claude.open(cwd=cwd)
    await session.turn("Go")
    (cwd / ".claude").rename(claude.folder / "kept")
    plant(claude.cwd, "new", "new")

    session = await claude.reopen(session)

    assert set(await own_commands(session)) == {"new-skill", "new-command"}
    assert (claude.folder / "kept/skills/old-skill/SKILL.md").exists()


async def test_a_command_runs_by_any_name_that_is_listed_even_if_it_came_later(claude):
    write(claude.cwd / ".claude/commands/c++.md", "Compile it")
    claude.model.on("Compile it", "Compiled")
    claude.model.on("Tidy it", "Tidied")
    session = await claude.open()

    await session.turn("/c++ now")
    assert session.texts == ["Compiled"]

    commands, _ = await session.conversation.inspect()
    assert {"usage", "cost"} <= {command.name for command in commands}
    await session.turn("/cost")
    assert "cost" in of(EngineText, session.reports)[0].text

    write(claude.cwd / ".claude/commands/tidy.md", "Tidy it")
    await session.turn("/reload-skills")
    assert "tidy" in await own_commands(session)
    await session.turn("/tidy")
    assert session.texts == ["Tidied"]


async def test_the_prompt_of_a_trusted_workspaces_server_is_a_command(claude):
    server = {"command": sys.executable, "args": ["-c", PROMPT_SERVER]}
    write(claude.cwd / ".mcp.json", json.dumps({"mcpServers": {"my.server": server}}))
    claude.model.on("The server's greeting", "Greeted")
    session = await claude.open(trust_workspace=True)

    await session.turn("/mcp__my_server__greet")

    assert session.texts == ["Greeted"]
    assert set(await own_commands(session)) == {"mcp__my_server__greet"}


async def test_text_that_names_an_unlisted_command_is_only_text_but_can_mention_a_file(claude):
    write(claude.cwd / "server.log", "The stack trace")
    write(claude.cwd / ".claude/skills/inner/SKILL.md", "---\nuser-invocable: false\n---\nHidden")
    script = claude.model.on("fails", "Done")
    session = await claude.open()

    for text in ("/inner fails", "/deep-research fails", "/mcp__no__such fails", "/login fails"):
        await session.turn(text)
        assert script.requests[-1].body["messages"][-1]["content"][-1]["text"] == text
    await session.turn("/login fails, see @server.log")

    assert "/login fails, see @server.log" in script.requests[-1].user_text
    assert "The stack trace" in script.requests[-1].text


@pytest.mark.parametrize(
    "refusal",
    ["echo Not that >&2; exit 2", """echo '{"continue":false,"stopReason":"Not that"}'"""],
)
async def test_a_message_that_a_trusted_hook_stops_is_reported_with_its_reason(claude, refusal):
    hook = {"type": "command", "command": f"if grep -q Forbidden; then {refusal}; fi"}
    settings = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    write(claude.cwd / ".claude/settings.json", json.dumps(settings))
    claude.model.on("Go", Reply(gate := Gate(), Shell("true")), "Done")
    session = await claude.open(trust_workspace=True)

    failure = await session.turn("Forbidden")
    assert (failure.code, claude.model.requests) == (Code.INVALID_REQUEST, [])
    assert "Not that" in failure.message

    await session.begin("Go")
    await gate.wait_reached_async()
    await session.conversation.steer(Prompt("Forbidden"))
    gate.open()
    end = await session.end()
    if "continue" in refusal:  # That ends the turn. An exit code only drops the steer.
        assert "Not that" in end.message
    else:
        assert isinstance(end, TurnDone)
        assert "Not that" in of(Notice, session.reports)[0].text
