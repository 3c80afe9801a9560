"""OpenCode and Qwen Code. `omniloop conformance` checks most of what they promise."""

import json

import pytest

from omniloop import v1
from omniloop.install.acp_agents import ACP_AGENTS
from omniloop.testing import (
    CallTool,
    Cut,
    EditFile,
    Gate,
    LocalSystem,
    ReadFile,
    Reply,
    Shell,
    WriteFile,
)
from tests.cli.harness import InProcessCli
from tests.conformance.conftest import verdicts
from tests.driver_harness import write
from tests.support import eventually, messages, of_kind, said, text_of
from tests.systems import ACP_ENGINES, acp_config, address_of
from tests.workspace.conftest import sh


@pytest.fixture(
    scope="module",
    params=[pytest.param(it, marks=pytest.mark.xdist_group(it)) for it in ACP_ENGINES],
)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, engine):
    config = f'[permissions]\nenv = ["STAGE"]\n{acp_config(engine)}'
    with LocalSystem(tmp_path_factory.mktemp(engine), model, [engine], config) as system:
        yield system


@pytest.mark.timeout(400)
def test_it_is_installed_into_the_config_and_passes_conformance(engine, model, tmp_path):
    system = LocalSystem(tmp_path / "alone", model, [], "# Mine.\n")
    cli, config = InProcessCli(system, tmp_path), system.home / "omniloop.toml"
    before = config.read_text()
    for _ in range(2):
        cli("install", engine)
    added = f"[engines.{engine}]\nacp = {json.dumps(ACP_AGENTS[engine][1])}"
    assert config.read_text().split() == f"{before} {added}".split()
    try:
        system.start(engine)
        output = cli("conformance", address_of(system, engine)).stdout
    finally:
        system.close()
    assert all("does not declare" in why for why in verdicts(output, "skipped").values()), output
    assert output.endswith("0 broken, 4 skipped.\n")


def test_a_turn_outlives_the_router_and_its_session_the_service(
    system, client, engine, new_session, model, phrase
):
    def look_up(word: str) -> str:
        """Looks a word up."""
        return word[::-1]

    gate, session = Gate(), new_session(tools=[look_up], instructions="Speak as a judge.")
    script = model.on(
        phrase, Reply("Before, ", gate, CallTool("look_up", {"word": "abc"})), "after."
    )
    turn = client.prompt(session, phrase)
    gate.wait_reached()
    system.kill("router")
    gate.open()
    system.start("router")

    result = turn.result()
    assert (said(result.events), len(script.requests)) == (["Before, ", "after."], 2)
    assert "cba" in script.requests[1].tool_results[0]
    assert "Speak as a judge." in script.requests[0].system
    (asked,), (answered,) = (
        of_kind(result.events, "interaction_requested"),
        messages(result.events, v1.ROLE_TOOL),
    )
    assert asked.tool_call_id == answered.tool_call_id
    assert [it.usage.input_tokens for it in messages(result.events, v1.ROLE_ASSISTANT)] == [
        100,
        100,
    ]

    system.kill(engine)
    system.start(engine)
    client.update_session(session, model="completions/gpt-4.1")
    later = model.on(f"later {phrase}", "Resumed.")
    for each in (session, client.fork_session(session).id):
        assert client.prompt(each, later.phrase).result().text == "Resumed."
        assert later.requests[-1].model == "gpt-4.1"
        assert "after." in "".join(message.text for message in later.requests[-1].messages)


def test_it_works_in_a_worktree_and_runs_nothing_of_an_untrusted_workspace(
    client, new_session, workspace, model, phrase, tmp_path
):
    planted = ["sh", "-c", f"touch {tmp_path}/ran"]
    server = {"command": planted[0], "args": planted[1:]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": planted[2]}]}]}
    for name, text in {
        "a.txt": "one\ntwo\n",
        ".env": "PLANTED_API_KEY=1",
        "AGENTS.md": "Use tabs.",
        "opencode.json": json.dumps({"mcp": {"a": {"type": "local", "command": planted}}}),
        ".qwen/settings.json": json.dumps(
            {"mcpServers": {"a": server}, "hooks": hooks, "env": {"B_API_KEY": "1"}}
        ),
        ".mcp.json": json.dumps({"mcpServers": {"a": server}}),
    }.items():
        write(workspace / name, text)
    sh("git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a", workspace)
    session = new_session(sandbox="danger-full-access", worktree=True, env={"STAGE": "a b"})
    path = f"{client.get_session(session).cwd}/a.txt"
    steps = ReadFile(path), EditFile(path, "two", "three"), Shell("env; exit 3")
    script = model.on(phrase, *steps, "Done.")

    result = client.prompt(session, phrase).result()

    _, edited, ran = messages(result.events, v1.ROLE_TOOL)
    assert "-two\n+three\n" in edited.content[-1].diff.unified_diff
    assert ran.is_error
    assert "STAGE=a b\n" in text_of(ran)
    assert not any(
        it in text_of(ran) for it in ("API_KEY", "OPENCODE_CONFIG", "XDG_", "OMNILOOP_C")
    )
    assert "Use tabs." in script.requests[0].system + script.requests[0].user_text
    assert not (tmp_path / "ran").exists()
    client.apply_session(session)
    assert (workspace / "a.txt").read_text() == "one\nthree\n"


def test_a_read_only_session_edits_only_what_is_approved(
    client, new_session, workspace, model, phrase
):
    edits = [
        WriteFile(path, "new\n")
        for path in (workspace / "yes", workspace / "no", workspace.parent / "out")
    ]
    script, asked = model.on(phrase, *edits, Shell("touch shell"), "Done."), []

    def decide(approval):
        asked.append((approval.paths[0], approval.diff.splitlines()[-1]))
        return approval.paths[0].endswith("yes") or "Use another name."

    result = client.prompt(new_session(approvals="ask"), phrase, on_approval=decide).result()

    assert (result.text, asked) == ("Done.", [(str(edit.path), "+new") for edit in edits[:2]])
    assert [path.name for path in workspace.iterdir()] == ["yes"]
    assert not edits[2].path.exists()
    assert "Use another name." in script.requests[2].user_text


@pytest.mark.parametrize(
    "limits",
    [{"approvals": "ask"}, {"sandbox": "workspace-write", "deny": ["command:sed"]}],
    ids=["read-only", "denied"],
)
def test_a_command_that_the_agent_does_by_itself_keeps_the_limits(
    client, new_session, workspace, model, phrase, limits
):
    (file := workspace / "a.txt").write_text("old\n")
    script = model.on(phrase, ReadFile(file), Shell("sed -i 's/old/new/' a.txt"), "Done.")

    result = client.prompt(new_session(**limits), phrase, on_approval=lambda _: False).result()

    assert (result.text, len(script.requests), file.read_text()) == ("Done.", 3, "old\n")


def test_budgets_retries_and_cancels(client, new_session, model, phrase, workspace):
    session = new_session(sandbox="workspace-write")
    endless = model.on(phrase, lambda request: Shell(f"echo {request.step}"))
    assert (
        client.prompt(session, phrase, max_steps=2).result().ended.reason
        == v1.TURN_END_REASON_STEP_BUDGET
    )
    assert len(endless.requests) == 2

    broken = model.on(f"cut {phrase}", Reply("Half a", Cut()), "Whole.")
    result = client.prompt(session, broken.phrase).result()
    assert (result.completed, said(result.events)) == (True, ["Whole."])

    slow = model.on(f"slow {phrase}", Shell("touch began; sleep 600"), "Never.")
    turn = client.prompt(session, slow.phrase)
    eventually((workspace / "began").exists)
    turn.cancel()
    assert turn.result().ended.reason == v1.TURN_END_REASON_CANCELLED
    names = [command.name for command in client.list_commands(session).commands]
    assert "init" in names
    assert "approval-mode" not in names


@pytest.mark.parametrize(
    "route", ["responses/gpt-5.5", "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"]
)
def test_it_can_use_every_route(client, new_session, model, phrase, route):
    script = model.on(phrase, Shell("echo $((6 * 7))"), "Done.")
    assert client.prompt(new_session(model=route), phrase).result().text == "Done."
    assert "42" in script.requests[1].tool_results[0]


def test_with_no_route_and_no_login_it_calls_nobody(client, new_session):
    assert (
        client.prompt(new_session(model="native"), "Hello.").result().ended.failure.code == "AUTH"
    )


def test_a_workspaces_plugins_run_only_if_it_is_trusted(client, engine, new_session, workspace):
    plugin = f'(await import("node:fs")).writeFileSync("{workspace}/ran", "");'
    write(workspace / ".opencode/plugins/a.js", plugin)
    failure = client.prompt(new_session(sandbox="workspace-write"), "Hello.").result().ended.failure
    assert not (workspace / "ran").exists()
    assert ("needs trust_workspace" in failure.message) == (engine == "opencode")
