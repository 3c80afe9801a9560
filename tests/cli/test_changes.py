"""The commands for a session's change, on the fake engine."""

import pytest

from omniloop import v1
from tests.support import eventually
from tests.workspace.conftest import FIRST, sh

FULL = ("-e", "fake", "--sandbox", "danger-full-access")


@pytest.fixture(autouse=True)
def _repository(cli, client, workspace):
    sh(FIRST, workspace)
    yield
    for session in list(client.list_sessions()):
        if session.worktree.source.startswith(str(workspace)):
            client.delete_session(session.id, force=True)


def test_a_change_is_seen_checked_rewound_and_applied(cli, workspace):
    session = cli("new", *FULL, "--worktree", "--base", " main").stdout.strip()
    assert (
        "Changed 2 files, +1 -0." in cli("run", "-s", session, "sh mv old new && echo 1 > a").stderr
    )
    cli("run", "-s", session, "sh echo 2 > b")

    stat = cli("diff", session, "--stat", "--turn", "1").stdout
    assert stat.split() == "added +1 -0 a renamed +0 -0 old -> new 2 files, +1 -0".split()  # noqa: SIM905
    assert "The session has 2 turns" in cli.error("diff", session, "--turn", "3")
    assert cli("check", session, "cat a b; false", status=1).stdout == "1\n2\n"
    assert "--force" in cli.error("rm", session)

    fork = cli("rewind", session, "--to", "1").stdout.strip()
    sh("git apply --check", workspace, cli("diff", fork).stdout.encode())
    assert cli("apply", fork).stdout == f"Changed 3 files in {workspace}.\n"
    (workspace / "b").write_text("mine")
    assert "conflict: b" in cli.error("apply", session)
    cli("rm", fork)
    cli("rm", "--force", session)


def test_a_shared_folder_says_so_and_can_be_rewound_in_place(cli, workspace):
    session = cli("new", *FULL).stdout.strip()
    cli("run", "-s", session, "sh rm lines")

    assert "what others changed meanwhile" in cli("diff", session).stderr
    assert "--undo" in cli("rewind", session, "--to", "0", "--in-place").stderr
    assert (workspace / "lines").exists()
    cli("rewind", session, "--undo")
    assert not (workspace / "lines").exists()
    assert "need --worktree" in cli.error("new", "--setup", "make", status=2)


def test_a_patch_cannot_command_a_terminal(cli):
    session = cli("new", *FULL).stdout.strip()
    cli("run", "-s", session, r"sh printf '\033[2Jtext\n' > new")
    running = cli.start("diff", session, at_terminal=True)
    running.wait()
    assert r"\x1b[2Jtext" in running.screen


def test_a_plan_is_approved_at_the_terminal_or_by_a_later_command(cli, client):
    hint = cli("run", *FULL, "--plan", "say The plan").stderr.splitlines()[-1]
    session = hint.split()[-2]
    assert client.get_session(session).planning
    assert "approved" in cli(*hint.partition(": omniloop ")[2].split()).stdout
    assert "no plan to approve" in cli.error("run", "-s", session, "--approve-plan")

    running = cli.start("run", "-s", session, "--plan", "say Plan one", at_terminal=True)
    running.expect("Carry out this plan?")
    running.type("say Plan two\n")
    eventually(lambda: running.screen.count("Carry out this plan?") == 2)
    running.type("y\n")
    running.wait()
    said = [it.content[0].text for it in client.list_messages(session) if it.role == v1.ROLE_USER]
    assert said[-3:] == ["say Plan one", "say Plan two", "The plan is approved. Carry it out."]
    assert not client.get_session(session).planning
