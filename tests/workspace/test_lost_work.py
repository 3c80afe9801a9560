"""Situations in which work could be lost, or a secret shown, with no word of it."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from omniloop import v1
from omniloop.service.status import Reason
from tests.support import eventually, refused
from tests.workspace.conftest import files_in, sh
from tests.workspace.test_diffs import listed

LARGE = "truncate -s 11M"


def test_two_applies_at_once_each_bring_their_own_bytes(client, new_agent, repository):
    agents = {name: new_agent(worktree=True) for name in "xy"}
    for name, agent in agents.items():
        agent.do(f"for n in $(seq 30); do echo {name}$n > {name}$n; done")

    with ThreadPoolExecutor() as threads:
        applied = [*threads.map(lambda it: client.apply_session(it.id).written, agents.values())]

    assert applied == [30, 30]
    assert [path for path in repository.glob("[xy]*") if path.read_text() != f"{path.name}\n"] == []


def test_work_in_another_repository_is_not_taken_for_committed(client, new_agent, repository):
    agent = new_agent(worktree=True)
    agent.do("git init -q app; echo work > app/main.py")
    with refused(Reason.UNAPPLIED_WORK, "app/main.py"):
        client.delete_session(agent.id)
    agent.do("echo x > new")

    assert client.apply_session(agent.id, branch="fix").left_out == ["app/main.py"]

    assert sh("git diff --name-only main fix", repository) == "new\n"
    with refused(Reason.UNAPPLIED_WORK, "app/main.py"):
        client.delete_session(agent.id)


def test_a_file_is_not_committed_without_its_filter(client, new_agent, repository):
    sh("git config filter.hide.clean rev; echo '*.key filter=hide' > .gitattributes", repository)
    sh("echo old > old.key; git add -A; git commit -qm keys", repository)
    agent = new_agent(worktree=True)
    agent.do("echo x > new")
    commit = client.apply_session(agent.id, branch="fix").commit
    agent.do("echo secret > new.key")

    with refused(Reason.BAD_WORKSPACE, "converts 'new.key' for a commit"):
        client.apply_session(agent.id, branch="fix")

    assert sh("git rev-parse fix", repository).strip() == commit


def test_deleting_one_session_keeps_what_another_has_only_looked_at(client, new_agent, repository):
    agent, other = new_agent(worktree=True), new_agent(worktree=True)
    sh("echo by hand > new", agent.cwd)
    client.get_diff(agent.id)

    client.delete_session(other.id)
    records = agent.cwd.parent.parent / "sessions"
    eventually(lambda: not (records / other.id).exists())

    assert listed(client.get_diff(agent.id).change) == {"new": "added"}


def test_a_rewind_spares_files_that_a_changed_rule_has_uncovered(client, new_agent, repository):
    sh("echo key > .env", repository)
    before, agent = files_in(repository), new_agent()
    agent.do("echo node_modules > .gitignore; echo x > new")
    after = files_in(repository)

    rewound = client.rewind_session(agent.id, to_start=True, in_place=True)

    assert files_in(repository) == before
    assert listed(rewound.change) == {".gitignore": "modified", "new": "deleted"}
    client.rewind_session(agent.id, undo=True)
    assert files_in(repository) == after


def test_an_undo_leads_past_a_check(client, new_agent, repository):
    agent = new_agent(worktree=True)
    agent.do("echo x > new")
    client.rewind_session(agent.id, to_start=True, in_place=True)
    client.run_check(agent.id, "touch report")

    client.rewind_session(agent.id, undo=True)

    assert listed(client.get_diff(agent.id).change) == {"new": "added"}


def test_a_fork_from_before_an_apply_leaves_that_work_in_place(client, new_agent, repository):
    agent = new_agent(worktree=True)
    agent.do("echo x > feature")
    client.apply_session(agent.id)
    fork = agent.of(client.rewind_session(agent.id, to_start=True).session)
    (fork.cwd / "other").write_text("y\n")

    client.apply_session(fork.id)

    assert sh("cat feature other", repository) == "x\ny\n"


@pytest.mark.parametrize(
    ("by_hand", "expected"),
    [
        ("git checkout -q .; sed -i 18s/.*/ours/ lines", "2:theirs 19:ours"),
        ("git checkout -q .; sed -i 18s/.*/theirs/ lines", "18:theirs"),
    ],
    ids=["taken back", "moved"],
)
def test_a_second_apply_brings_a_change_back_but_never_doubles_it(
    client, new_agent, repository, by_hand, expected
):
    agent = new_agent(worktree=True)
    agent.do("sed -i 1atheirs lines")
    client.apply_session(agent.id)
    sh(by_hand, repository)

    client.apply_session(agent.id)

    assert sh("grep -n [a-z] lines", repository).split() == expected.split()


@pytest.mark.parametrize("is_repository", [True, False])
def test_large_files_come_along_into_copies_and_forks(client, new_agent, repository, is_repository):
    sh(f"{LARGE} kept gone; git add -A; git commit -qm large", repository)
    if not is_repository:
        shutil.rmtree(repository / ".git")
    agent = new_agent(worktree=True)
    agent.do(f"rm gone; {LARGE} made")

    fork = agent.of(client.fork_session(agent.id))

    assert sh("find * -size +10M", fork.cwd).split() == ["kept", "made"]
    assert listed(client.get_diff(fork.id).change) == {"gone": "deleted", "made": "added"}


def test_an_ignored_file_that_the_agent_commits_is_work(client, new_agent, repository):
    agent = new_agent(worktree=True)
    agent.do("mkdir out; echo x > out/built; git add -f out/built; git commit -qm built")

    with refused(Reason.UNAPPLIED_WORK, "out/built"):
        client.delete_session(agent.id)


def test_line_ends_that_a_checkout_has_converted_are_no_conflict(client, new_agent, repository):
    sh("git config core.autocrlf true", repository)
    agent = new_agent(worktree=True)
    agent.do("grep -q $'\\r' lines; sed -i 's/^3/three/' lines")

    client.apply_session(agent.id)

    assert (repository / "lines").read_bytes().startswith(b"1\n2\nthree\n4\n")


def test_a_sparse_checkout_with_a_branch_named_omniloop_works(client, new_agent, repository):
    sh("mkdir far; touch far/file; git add -A; git commit -qm far", repository)
    sh("git sparse-checkout set sub; git branch omniloop", repository)
    agent = new_agent(worktree=v1.WorktreeOptions())
    agent.do("mkdir new; echo x > new/file")

    client.apply_session(agent.id, branch="fix")

    assert sh("git diff --name-only main fix", repository) == "new/file\n"
