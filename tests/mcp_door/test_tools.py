"""`omniloop mcp` under the official MCP client, and under a real agent."""

import json
from contextlib import asynccontextmanager
from subprocess import PIPE, Popen

import pytest
from mcp import Client, StdioServerParameters, stdio_client

from omniloop import v1
from omniloop.testing import CallTool, WriteFile
from tests.cli.harness import OMNILOOP, ON_FAKE
from tests.router.in_process import until

CLIENT = {"name": "test", "version": "1"}


@asynccontextmanager
async def tools_of(system, workspace, *options):
    """Gives a function that calls a tool. It returns a refusal as its words."""
    words = {"command": str(OMNILOOP), "args": ["mcp", *options]}
    program = StdioServerParameters(**words, env=system.env, cwd=workspace)
    with (system.root / "mcp.log").open("w") as log:
        async with Client(stdio_client(program, log)) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                text = result.content[0].text
                return text if result.is_error or name == "read_diff" else json.loads(text)

            yield call


async def test_a_session_gets_no_more_than_the_command_line_grants(system, client, workspace):
    (workspace / "out").symlink_to(workspace.parent)
    foreign = client.create_session(engine="fake", cwd=workspace.parent).id
    options = (*ON_FAKE, "--max-sessions", "2", "--max-turns", "3")
    async with tools_of(system, workspace, *options) as call:
        assert await call("list_engines") == {"fake": {"problem": "", "models": [ON_FAKE[3]]}}
        for arguments, why in (
            ({"writes": True}, "--sandbox workspace-write"),
            ({"worktree": True}, "may not write"),
            ({"folder": ".."}, "must be in"),
            ({"folder": "out"}, "must be in"),
            ({"engine": "codex"}, "one of fake"),
            ({"model": "native"}, "one of completions"),
            ({"prompt": ""}, "empty"),
        ):
            assert why in await call("start_session", **{"prompt": "hello", **arguments})
        for tool in ("wait", "read_diff", "cancel"):
            assert "no session with that id" in await call(tool, session_id=foreign)

        first = (await call("start_session", prompt="ask"))["session_id"]
        answer = await call("wait", session_id=first)
        assert answer == {"state": "completed", "answer": "refused", "changed_files": []}
        second = (await call("start_session", prompt="hang"))["session_id"]
        assert await call("wait", session_id=second, timeout_seconds=0.05) == {"state": "running"}
        assert "2 sessions at most" in await call("start_session", prompt="hello")
        await call("send_message", session_id=first, prompt="fail QUOTA")
        assert "failed (QUOTA)" in (await call("wait", session_id=first))["state"]
        assert "3 prompts at most" in await call("send_message", session_id=first, prompt="more")

    await until(lambda: client.get_turn(second).ended.reason == v1.TURN_END_REASON_CANCELLED)
    client.delete_session(foreign)
    sessions = list(client.list_sessions(cwd=workspace))
    assert len(sessions) == 2
    for session in sessions:
        granted = session.permissions
        assert (granted.sandbox, granted.approvals) == (
            v1.SANDBOX_MODE_READ_ONLY,
            v1.APPROVAL_POLICY_NEVER,
        )
        assert not any([session.mcp_servers, granted.trust_workspace, granted.trust_user_settings])


@pytest.mark.engines("pi", "codex")
def test_one_agent_asks_another_engine_and_reads_its_diff(start_system, model, workspace, phrase):
    system = start_system(["pi", "codex"])
    command = [str(OMNILOOP), "mcp", "--sandbox", "workspace-write", "-m", "responses/gpt-5.5"]
    system.write_config(
        f"[mcp_servers.ask]\ncommand = {json.dumps(command)}\nunconfined = true\n"
        f'env = {{ OMNILOOP_HOME = "{system.home}" }}\n'
    )

    def about_it(tool):
        return lambda request: CallTool(
            tool,
            {"session_id": json.loads(asking.requests[1].tool_results[0])["session_id"]},
            "ask",
        )

    task = {"prompt": f"mend {phrase}", "engine": "codex", "writes": True}
    asking = model.on(
        phrase,
        CallTool("start_session", task, "ask"),
        *map(about_it, ("wait", "read_diff")),
        "Done.",
    )
    asked = model.on(f"mend {phrase}", WriteFile(workspace / "fix", "mended\n"), "It is mended.")
    with system.client() as client:
        session = client.create_session(
            engine="pi", cwd=workspace, model=system.model_for("pi"), mcp_servers="ask"
        )
        assert client.prompt(session.id, phrase).result().text == "Done."

    _, answer, diff = asking.requests[-1].tool_results
    assert json.loads(answer) == {
        "state": "completed",
        "answer": "It is mended.",
        "changed_files": ["fix"],
    }
    assert "+mended" in diff
    assert "start_session" not in json.dumps(asked.requests[0].body)


def test_a_signal_cancels_its_turns_though_stdin_is_open(system, client, workspace):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    start = {"name": "start_session", "arguments": {"prompt": "hang"}}
    messages = [
        {"id": 1, "method": "initialize", "params": {**hello, "clientInfo": CLIENT}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": start},
    ]
    place = {"env": system.env, "cwd": workspace, "stdin": PIPE, "stdout": PIPE, "text": True}
    with Popen([OMNILOOP, "mcp", *ON_FAKE], **place) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            answer = "id" in message and json.loads(server.stdout.readline())
        server.terminate()
        assert server.wait(60) == 143
    session_id = json.loads(answer["result"]["content"][0]["text"])["session_id"]
    assert client.attach(session_id).result().ended.reason == v1.TURN_END_REASON_CANCELLED
