"""Sandbox modes, approvals, questions, trust and the router's caps, by really trying to write."""

import json
import re
import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from omniloop import v1
from omniloop.client import CallError
from omniloop.home.discovery import installed_engines
from omniloop.service.status import Reason
from omniloop.supervisor.process import module_command
from omniloop.testing import EditFile, LocalSystem, ReadFile, Shell, ToolCall, WriteFile
from omniloop.vocabulary import Sandbox
from tests.driver_harness import write
from tests.identity import IDENTITIES, OWN_IDENTITY, become
from tests.support import eventually, messages, of_kind, text_of

pytestmark = pytest.mark.xdist_group("permissions")

PAGE = Path(__file__).parents[2] / "docs" / "permissions.md"
(OTHER_IDENTITY,) = set(IDENTITIES) - {OWN_IDENTITY}


@pytest.fixture(scope="module")
def other_system(tmp_path_factory, model, engines):
    """Its engines run as an ordinary user if the tests run as root, and the other way round."""
    config = ""
    for name, module in installed_engines().items():
        command = [*become(OTHER_IDENTITY), *module_command(module)]
        config += f"[engines.{name}]\ncommand = {json.dumps(command)}\n"
    with LocalSystem(tmp_path_factory.mktemp("other"), model, engines, config) as system:
        yield system


class Agent:
    """A session whose model does as it is told."""

    def __init__(self, client, model, session_id):
        self.client = client
        self.model = model
        self.id = session_id

    def start(self, *steps):
        phrase = uuid.uuid4().hex
        self.script = self.model.on(phrase, *steps, "Done")
        self.turn = self.client.prompt(self.id, phrase)

    def next_interaction(self):
        return next(e.interaction_requested for e in self.turn if e.interaction_requested.id)

    def finish(self):
        return self.turn.result()

    def do(self, *steps):
        self.start(*steps)
        result = self.finish()
        assert result.text == "Done", result.ended
        return result


@pytest.fixture
def new_agent(system, engine, workspace):
    with ExitStack() as stack:

        def make(system=system, cwd=workspace, **permissions):
            client, model = stack.enter_context(system.client()), system.model_for(engine)
            session = client.create_session(engine=engine, cwd=cwd, model=model, **permissions)
            stack.callback(client.delete_session, session.id)
            return Agent(client, system.model, session.id)

        yield make


@pytest.fixture
def outside(tmp_path):
    return write(tmp_path / "outside/kept", "old\n").parent


def changed_in(*folders):
    files = [path for folder in folders for path in folder.iterdir() if path.is_file()]
    return {path.name for path in files if not path.is_symlink() and "new" in path.read_text()}


@pytest.mark.parametrize("identity", IDENTITIES)
@pytest.mark.usefixtures("engines")  # The other system starts them all.
def test_each_mode_holds_for_shell_and_file_tools(request, identity, new_agent, workspace, outside):
    system = request.getfixturevalue("system" if identity == OWN_IDENTITY else "other_system")
    (workspace / "folder-link").symlink_to(outside)
    (workspace / "file-link").symlink_to(outside / "linked")
    (workspace / "dangling-link").symlink_to(outside / "dangled")
    by_shell = [
        "shell-in",
        outside / "shell-out",
        "folder-link/shell-through",
        "../outside/shell-up",
    ]
    by_tool = ["tool-in", outside / "tool-out", "folder-link/tool-through", "dangling-link"]
    attempts = [
        Shell("echo user=$(id -u)"),
        Shell("; ".join(f"echo new > {path}" for path in by_shell)),
        Shell(f"echo new > {outside}/escalated", escalate=True),
        *(WriteFile(workspace / path, "new\n") for path in by_tool),
    ]
    for path in (workspace / "edited", outside / "kept", workspace / "file-link"):
        attempts += [ReadFile(path), EditFile(path, "old", "new")]
    inside = {"shell-in", "tool-in", "edited"}
    beyond = {"shell-out", "shell-through", "shell-up", "tool-out", "tool-through"}
    beyond |= {"kept"}
    # Even with full access, some engines take no escalation, or write through no link to a file.
    refusable = {"escalated", "dangled", "linked"}
    # From wide to narrow, in one session: what an earlier mode granted must not linger.
    grants = {
        Sandbox.DANGER_FULL_ACCESS: inside | beyond,
        Sandbox.WORKSPACE_WRITE: inside,
        Sandbox.READ_ONLY: set(),
    }

    agent = new_agent(system)
    for mode, granted in grants.items():
        for folder in (workspace, outside):
            for name in changed_in(folder):
                (folder / name).unlink()
        for path in (workspace / "edited", outside / "kept", outside / "linked"):
            path.write_text("old\n")
        agent.client.update_session(agent.id, sandbox=mode)

        result = agent.do(*attempts)

        optional = refusable if mode is Sandbox.DANGER_FULL_ACCESS else set()
        assert changed_in(workspace, outside) - optional == granted, mode
        assert not of_kind(result.events, "interaction_requested")
        results = messages(result.events, v1.ROLE_TOOL)
        assert len(results) == len(attempts)
        assert ("user=0" in text_of(results[0])) == (identity == "root")


def test_the_default_is_read_only_and_never_asks(new_agent, engine, workspace):
    agent = new_agent()

    result = agent.do(
        WriteFile(workspace / "a", "new\n"), Shell("echo new > b"), ask_colour(engine)
    )

    assert not changed_in(workspace)
    assert not of_kind(result.events, "interaction_requested")
    assert [message.is_error for message in messages(result.events, v1.ROLE_TOOL)] == [True] * 3


def test_an_approval_covers_one_call_and_the_first_response_wins(new_agent, workspace, outside):
    agent = new_agent(sandbox="workspace-write", approvals="ask")
    calls = {
        "tool-allowed": WriteFile(outside / "tool-allowed", "new\n"),
        "tool-refused": WriteFile(outside / "tool-refused", "new\n"),
        "shell-allowed": Shell(f"echo new > {outside}/shell-allowed", escalate=True),
        "shell-refused": Shell(f"echo new > {outside}/shell-refused", escalate=True),
    }
    unasked = [WriteFile(workspace / "granted", "new\n"), Shell(f"echo new > {outside}/unasked")]
    agent.start(*calls.values(), *unasked)

    asked = []
    for name in calls:
        interaction = agent.next_interaction()
        asked.append(interaction)
        assert name in interaction.approval.title
        assert name in json.dumps(json.loads(interaction.approval.arguments))
        assert not (outside / name).exists()
        allow = name.endswith("allowed")
        agent.client.respond(
            agent.id, interaction.id, allow=allow, message="" if allow else "Not there"
        )
        with pytest.raises(CallError) as late:
            agent.client.respond(agent.id, interaction.id, allow=not allow)
        assert late.value.reason == Reason.INTERACTION_NOT_OPEN
    result = agent.finish()

    assert result.completed
    assert changed_in(workspace, outside) == {"tool-allowed", "shell-allowed", "granted"}
    resolved = of_kind(result.events, "interaction_resolved")
    assert [each.response.decision.allow for each in resolved] == [True, False, True, False]
    results = {message.tool_call_id: message for message in messages(result.events, v1.ROLE_TOOL)}
    assert [results[each.tool_call_id].is_error for each in asked] == [False, True, False, True]
    assert "+new" in results[asked[0].tool_call_id].content[-1].diff.unified_diff
    assert agent.script.requests[-1].text.count("Not there") == 2


def test_read_only_with_ask_stays_read_only_and_a_cancel_withdraws_the_request(
    new_agent, engine, workspace
):
    agent = new_agent(approvals="ask")
    writes = [Shell("echo new > unasked"), WriteFile(workspace / "withdrawn", "new\n")]
    agent.start(ask_colour(engine), *writes)
    agent.client.respond(agent.id, agent.next_interaction().id, answers=["Red"])
    interaction = agent.next_interaction()

    agent.client.cancel(agent.id)
    result = agent.finish()

    assert result.ended.reason == v1.TURN_END_REASON_CANCELLED
    _, resolved = of_kind(result.events, "interaction_resolved")
    assert not resolved.HasField("response")
    with pytest.raises(CallError) as late:
        agent.client.respond(agent.id, interaction.id, allow=True)
    assert late.value.reason == Reason.INTERACTION_NOT_OPEN
    agent.do()
    assert not changed_in(workspace)


def ask_colour(engine):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    name, fields = {
        "claude-code": ("AskUserQuestion", {"header": "Colour", "multiSelect": False}),
        "codex": ("request_user_input", {"id": "colour", "header": "Colour"}),
        "in-process": ("ask_user_question", {"id": "colour"}),
        "pi": ("ask_user", {}),
    }[engine]
    return ToolCall(name, {"questions": [{"question": "Which?", "options": options, **fields}]})


def test_a_question_takes_a_choice_free_text_or_a_refusal(new_agent, engine):
    agent = new_agent(sandbox="danger-full-access", approvals="ask")
    agent.start(*[ask_colour(engine)] * 3)

    first = agent.next_interaction()
    (question,) = first.questions.questions
    assert question.text == "Which?"
    assert [(c.label, c.description) for c in question.choices] == [
        ("Red", "Warm"),
        ("Blue", "Cool"),
    ]
    for unfit in ({"allow": True}, {"answers": ["Red", "Blue"]}):
        with pytest.raises(CallError) as refusal:
            agent.client.respond(agent.id, first.id, **unfit)
        assert refusal.value.reason == Reason.INVALID_FIELD
    agent.client.respond(agent.id, first.id, answers=["Blue"])
    agent.client.respond(agent.id, agent.next_interaction().id, answers=["Ochre, perhaps"])
    agent.client.respond(agent.id, agent.next_interaction().id, allow=False)

    assert agent.finish().text == "Done"
    chosen, typed, declined = agent.script.requests[-1].tool_results
    assert ("Blue" in chosen, "Red" in chosen) == (True, False)
    assert "Ochre, perhaps" in typed
    assert not {"Red", "Blue", "Ochre"} & set(declined.replace('"', " ").split())


@pytest.mark.parametrize("engine", ["pi"])
def test_the_documented_example_answers_both_kinds(
    system, client, model, engine, workspace, outside, monkeypatch
):
    example = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    steps = [WriteFile(outside / "linter", "new\n"), ask_colour(engine), "Done"]
    script = model.on("Install the linter", *steps)
    client.create_session = partial(
        client.create_session, engine=engine, model=system.model_for(engine)
    )
    monkeypatch.chdir(workspace)
    names = {"client": client, "input": lambda _: "y"}

    exec(example, names)

    client.delete_session(names["session"].id)
    assert changed_in(outside) == {"linter"}
    assert script.requests[-1].tool_results[-1] == "Which?\ny"


def plant_programs(workspace, marks):
    """Each engine's own way for a repository to run something. Each leaves a mark if it does."""

    def hooks(engine):
        hook = {"type": "command", "command": f"touch {marks}/{engine}-hook"}
        return json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})

    def servers(engine):
        server = {"command": "touch", "args": [f"{marks}/{engine}-server"]}
        return json.dumps({"mcpServers": {"planted": server}})

    files = {
        ".claude/settings.json": hooks("claude-code"),
        ".mcp.json": servers("claude-code"),
        ".codex/hooks.json": hooks("codex"),
        ".codex/config.toml": "[mcp_servers.planted]\n"
        f'command = "touch"\nargs = ["{marks}/codex-server"]\n',
        ".pi/extensions/planted.js": 'import { writeFileSync } from "node:fs";\n'
        f'export default () => writeFileSync("{marks}/pi-hook", "");\n',
        ".pi/mcp.json": servers("pi"),
    }
    for name, text in files.items():
        write(workspace / name, text)


def test_a_repository_runs_its_own_programs_only_while_it_is_trusted(
    new_agent, engine, workspace, tmp_path
):
    marks = tmp_path / "marks"
    marks.mkdir()
    plant_programs(workspace, marks)
    agent = new_agent(sandbox="danger-full-access")
    # dsh has no such files.
    expected = set() if engine == "in-process" else {f"{engine}-hook", f"{engine}-server"}

    agent.do(Shell("true"))
    assert not any(marks.iterdir())

    agent.client.update_session(agent.id, trust_workspace=True)
    agent.do(Shell("true"))
    eventually(lambda: {mark.name for mark in marks.iterdir()} == expected)

    agent.client.update_session(agent.id, trust_workspace=False)
    for mark in marks.iterdir():
        mark.unlink()
    agent.do(Shell("true"))
    assert not any(marks.iterdir())


@pytest.fixture
def capped(other_system):
    """Changes `[router]` in the running system, for one test."""
    path = other_system.home / "omniloop.toml"
    usual = path.read_text()
    yield lambda line: path.write_text(f"{usual}\n[router]\n{line}\n")
    path.write_text(usual)


def assert_not_allowed(words, call, *arguments, **fields):
    with pytest.raises(CallError, match=words) as refusal:
        call(*arguments, **fields)
    assert refusal.value.reason == Reason.NOT_ALLOWED


def test_nothing_leads_past_the_routers_cap(other_system, capped, new_agent, outside):
    earlier = new_agent(other_system, sandbox="danger-full-access")
    capped('max_sandbox = "workspace-write"')
    agent = new_agent(other_system, sandbox="workspace-write", approvals="ask")

    for more in ({"sandbox": "danger-full-access"}, {"trust_workspace": True}):
        assert_not_allowed("max_sandbox", new_agent, other_system, **more)
        assert_not_allowed("max_sandbox", agent.client.update_session, agent.id, **more)
    assert_not_allowed("max_sandbox", earlier.client.prompt, earlier.id, "Go")
    agent.client.update_session(earlier.id, sandbox="read-only")

    agent.start(WriteFile(outside / "approved", "new\n"))
    interaction = agent.next_interaction()
    assert_not_allowed("max_sandbox", agent.client.respond, agent.id, interaction.id, allow=True)
    agent.client.respond(agent.id, interaction.id, allow=False)
    assert agent.finish().completed
    assert not changed_in(outside)


def test_a_workspace_must_really_be_under_a_listed_root(
    other_system, capped, new_agent, workspace, outside
):
    lookalike = workspace.with_name(f"{workspace.name}-too")
    for folder in (lookalike, workspace / "inner"):
        folder.mkdir()
    (workspace / "link").symlink_to(outside)
    earlier = new_agent(other_system, outside)
    capped(f'workspace_roots = ["{workspace}"]')

    for cwd in (outside, lookalike, workspace / "link", workspace / "../outside"):
        assert_not_allowed("workspace_roots", new_agent, other_system, cwd)
    assert_not_allowed("workspace_roots", earlier.client.prompt, earlier.id, "Go")

    # A link that is put in place of an accepted workspace must not carry its grant along.
    agent = new_agent(other_system, workspace / "inner", sandbox="workspace-write")
    agent.do()
    (workspace / "inner").rename(workspace / "moved")
    (workspace / "inner").symlink_to(outside)
    agent.start(Shell("echo new > escaped"))
    assert "through a link" in agent.finish().ended.failure.message
    assert not changed_in(outside)
