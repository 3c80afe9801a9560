"""Worktrees, changes and plans, where they depend on the engine."""

import re
import uuid
from contextlib import closing

import pytest

from omniloop import v1
from omniloop.testing import Shell, ToolCall, WriteFile
from tests.cli.harness import InProcessCli
from tests.support import eventually, messages, names_in, of_kind, text_of
from tests.systems import ENGINES
from tests.workspace.conftest import FIRST, sh
from tests.workspace.test_diffs import listed


@pytest.fixture
def repository(client, workspace, tmp_path):
    sh(FIRST, workspace)
    yield workspace
    for session in list(client.list_sessions()):
        if (session.worktree.source or session.cwd).startswith(str(tmp_path)):
            client.delete_session(session.id, force=True)


@pytest.fixture
def make(system, client, engine, repository):
    usual = {"engine": engine, "cwd": repository, "sandbox": "workspace-write"}
    return lambda **more: client.create_session(model=system.model_for(engine), **usual | more)


@pytest.fixture
def do(client, model):
    def do(session, *steps, **options):
        do.script = model.on(uuid.uuid4().hex, *steps, "Done")
        result = client.prompt(session.id, do.script.phrase, **options).result()
        assert result.text == "Done", result.ended
        do.outputs = [text_of(each).strip() for each in messages(result.events, v1.ROLE_TOOL)]
        return result

    return do


@pytest.mark.parametrize("sandbox", ["workspace-write", "danger-full-access"])
def test_a_turns_very_first_write_waits_for_its_snapshot(make, do, repository, sandbox):
    sh("mkdir many; cd many; seq 3000 | xargs touch", repository)  # The snapshot takes a while.
    session = make(sandbox=sandbox)

    assert listed(do(session, Shell("rm lines")).ended.change) == {"lines": "deleted"}
    assert listed(do(session, WriteFile(repository / "a", "x\n")).ended.change) == {"a": "added"}


def test_a_write_that_is_approved_in_a_read_only_session_is_in_its_change(
    client, model, make, phrase, repository
):
    session = make(sandbox="read-only", approvals="ask")
    model.on(phrase, WriteFile(repository / "new", "x\n"), "Done")
    turn = client.prompt(session.id, phrase)
    asked = next(event.interaction_requested for event in turn if event.interaction_requested.id)
    client.respond(session.id, asked.id, allow=True)
    assert listed(turn.result().ended.change) == {"new": "added"}


def test_a_worktree_session_commits_rewinds_and_is_applied(client, make, do, repository, tmp_path):
    setup = f"echo cached > $XDG_CACHE_HOME/made; touch {tmp_path}/escaped; true"
    session = make(cwd=repository / "sub", worktree=v1.WorktreeOptions(setup=setup))
    other = make(worktree=True)
    escapes = f"touch {repository}/escaped; cat {other.cwd}/lines; cat $XDG_CACHE_HOME/made"

    first = do(session, Shell("echo 1 > one && git add . && git commit -qm one"), Shell(escapes))
    assert "cached" in do.outputs[1].split()
    assert "20" not in do.outputs[1].split()
    do(session, WriteFile("two", "2\n"))
    fork = client.rewind_session(session.id, turn_id=first.events[0].turn_id).session
    do(
        fork,
        Shell("pwd; ls; git log -1 --format=%s; cat $XDG_CACHE_HOME/made"),
        WriteFile("three", "3\n"),
    )

    assert do.outputs[0].split() == [fork.cwd, "kept", "one", "one", "cached"]
    assert "git commit" in str(do.script.requests[0].body)
    assert client.run_check(fork.id, f"cat three && ! touch {tmp_path}/escaped").passed
    client.apply_session(fork.id)
    assert sh("git status -s", repository) == "?? sub/one\n?? sub/three\n"
    assert not (tmp_path / "escaped").exists()


def test_a_session_goes_on_in_its_moved_workspace(client, make, do, repository):
    session = make()
    earlier = do(session, Shell("echo remembered"))
    place = repository.rename(repository.with_name("moved"))
    (place / "AGENTS.md").write_text("Speak like a heron.")

    client.move_session(session.id, place)
    do(session, Shell("pwd; touch by-shell"), WriteFile("by-tool", "x\n"))

    assert do.outputs[0] == str(place)
    assert all(words in do.script.requests[0].text for words in ("remembered", "like a heron"))
    assert {"by-shell", "by-tool"} < {*names_in(place)}
    do(client.fork_session(session.id, turn_id=earlier.events[0].turn_id), Shell("pwd"))
    assert do.outputs == [str(place)]


@pytest.mark.parametrize("engine", ["in-process"])
def test_a_moved_session_leaves_no_log_when_it_is_deleted(system, client, make, do, repository):
    session = make()
    do(session)
    client.move_session(session.id, repository.rename(repository.with_name("moved")))
    do(session)
    logs = system.home / "engines/in-process/shared/sessions"
    assert len([*logs.glob(f"*{repository.parent.name}*/*")]) == 2

    client.delete_session(session.id)

    eventually(lambda: not [*logs.glob(f"*{repository.parent.name}*")])


@pytest.mark.parametrize("engine", ["claude-code", "codex", "in-process"])
def test_a_to_do_list_is_one_event_with_items_and_states(client, make, do, engine):
    states = {"Look": "completed", "Leap": "in_progress", "Land": "pending"}
    steps = {
        "claude-code": [
            *(ToolCall("TaskCreate", {"subject": it, "description": it}) for it in states),
            ToolCall("TaskUpdate", {"taskId": "1", "status": "completed"}),
            ToolCall("TaskUpdate", {"taskId": "2", "status": "in_progress"}),
        ],
        "codex": [
            ToolCall("update_plan", {"plan": [{"step": k, "status": v} for k, v in states.items()]})
        ],
        "in-process": [
            ToolCall(
                "todo_write", {"todos": [{"content": k, "status": v} for k, v in states.items()]}
            )
        ],
    }[engine]
    session = make()

    do(session, *steps[:-1])
    client.update_session(session.id, sandbox="read-only")  # The agent starts anew.
    events = do(session, steps[-1]).events

    (plan,) = of_kind(events, "plan")
    names = [v1.PlanItemState.Name(item.state) for item in plan.items]
    assert [item.text for item in plan.items] == [*states]
    assert names == [f"PLAN_ITEM_STATE_{state.upper()}" for state in states.values()]
    assert of_kind(events, "notice")[-1].text == "[x] Look\n[>] Leap\n[ ] Land"


def test_a_session_that_plans_first_acts_only_once_that_is_approved(client, make, do, repository):
    session = make(sandbox="danger-full-access", planning=True)
    steps = Shell("touch by-shell"), WriteFile("by-tool", "x\n")

    do(session, *steps)
    assert "your plan is approved" in do.script.requests[0].text
    assert sh("git status -s", repository) == ""

    assert listed(do(session, *steps, approves_plan=True).ended.change).keys() == {
        "by-shell",
        "by-tool",
    }
    assert not client.get_session(session.id).planning


@pytest.mark.engines(*ENGINES)
def test_compare_lets_every_engine_write_and_apply_takes_the_winner(
    system, model, phrase, repository
):
    def work(request):
        word = "right" if "exec_command" in request.tools else "wrong"
        return "Done" if request.step else Shell(f"echo {word} > answer")

    model.on(phrase, work)
    engines = [word for engine in ENGINES for word in ("-e", engine)]
    with closing(InProcessCli(system, repository)) as cli:
        more = ("-m", "completions/gpt-4.1", "--check", "touch junk; grep right answer")
        table = cli("compare", *engines, *more, phrase).stdout
        rows = [re.split(" {2,}", line) for line in table.splitlines()[1:]]

        assert [row[1] for row in rows] == list(ENGINES)
        assert {row[3] for row in rows} == {"1 file, +1 -0"}
        assert all(re.fullmatch(r"[\d.]+ s \$0\.\d+", " ".join(row[5:])) for row in rows)
        (winner,) = (row[0] for row in rows if row[4] == "passed")
        assert "Network registries" in " ".join(cli("show", winner).stdout.split())
        cli("apply", winner)
    assert sh("git status -s; cat answer", repository) == "?? answer\nright\n"
