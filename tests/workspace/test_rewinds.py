"""Going back to how the files were, and what a crash on the way leaves."""

import itertools
import shutil

import pytest

from omniloop import v1
from omniloop.kit.workspace import changes, preparing, writing
from omniloop.kit.workspace.places import Places
from omniloop.kit.workspace.session_files import opened
from omniloop.service.status import Reason
from tests.support import of_kind, refused
from tests.workspace.conftest import files_in, sh
from tests.workspace.test_diffs import EVERY_KIND


def without_ignored(files):
    return {name: it for name, it in files.items() if name not in (".env", "out/file")}


@pytest.mark.parametrize("is_repository", [True, False])
def test_a_rewind_is_a_fork_with_the_files_of_that_turn(
    client, new_agent, repository, is_repository
):
    if not is_repository:
        shutil.rmtree(repository / ".git")
    agent, start = new_agent(), files_in(repository)
    first = agent.do(EVERY_KIND)
    then = without_ignored(files_in(repository))
    agent.do("rm -r ./*; echo bad > lines")
    now = files_in(repository)

    fork = agent.of(client.rewind_session(agent.id, turn_id=first).session)
    blank = agent.of(client.rewind_session(agent.id, to_start=True).session)

    assert (files_in(fork.cwd), files_in(blank.cwd), files_in(repository)) == (then, start, now)
    histories = [client.prompt(each.id, "history ").result().text for each in (fork, blank)]
    assert [history.count("sh bash") for history in histories] == [1, 0]
    assert files_in(agent.of(client.rewind_session(fork.id, to_start=True).session).cwd) == start


def test_a_rewind_in_place_keeps_ignored_files_and_can_be_undone(client, new_agent, repository):
    agent, start = new_agent(), files_in(repository)
    agent.do(EVERY_KIND)
    sh("echo mine > by-hand", repository)
    now = files_in(repository)

    rewound = client.rewind_session(agent.id, to_start=True, in_place=True)
    assert (rewound.session.id, without_ignored(files_in(repository))) == (agent.id, start)
    assert ((repository / ".env").exists(), rewound.change.file_count) == (True, 13)
    assert client.get_diff(agent.id).change.file_count == 0
    for _ in range(2):
        client.rewind_session(agent.id, undo=True, request_id=f"once {agent.id}")

    assert files_in(repository) == now
    assert [each.kind for each in of_kind(client.watch(agent.id), "notice")] == ["rewind"] * 2
    assert "put the files" in client.prompt(agent.id, "heard ").result().text


def test_a_read_only_turn_has_the_files_that_the_next_one_found(client, new_agent, repository):
    agent = new_agent(sandbox="read-only")
    planned, start = agent.do("true"), files_in(repository)
    with refused(Reason.NO_SNAPSHOT):
        client.rewind_session(agent.id, turn_id=planned)
    client.update_session(agent.id, sandbox="danger-full-access")
    agent.do("rm lines")

    client.rewind_session(agent.id, turn_id=planned, in_place=True)

    assert files_in(repository) == start


def test_a_rewind_in_place_overwrites_nothing_that_it_could_not_give_back(
    client, new_agent, repository
):
    agent = new_agent()
    agent.do("rm old lines; echo old >> .gitignore")
    sh("echo precious > old", repository)
    before = files_in(repository)
    with refused(Reason.BAD_WORKSPACE, "in the way of 'old'"):
        client.rewind_session(agent.id, to_start=True, in_place=True)
    turn = client.prompt(agent.id, "hang")
    with refused(Reason.SESSION_BUSY):
        client.rewind_session(agent.id, to_start=True, in_place=True)
    turn.close()
    assert files_in(repository) == before


class Killed(BaseException):
    pass


def dying_at(step, monkeypatch):
    """Makes the process die before it writes or removes its `step`th file."""
    steps = itertools.count()

    def wrapped(real):
        def call(*arguments, **more):
            if next(steps) == step:
                raise Killed
            return real(*arguments, **more)

        return call

    for name in ("write_file", "remove_file"):
        monkeypatch.setattr(writing, name, wrapped(getattr(writing, name)))


CHANGE = "sed -i 2s/.*/theirs/ lines; mv old new; rm -r sub; echo file > sub"


@pytest.mark.parametrize("step", range(5))
def test_a_crash_at_any_step_loses_no_file(repository, tmp_path, monkeypatch, step):
    places = Places(tmp_path / "workspaces", [])
    setup = v1.SessionSetup(session_id="one", cwd=str(repository))
    record = preparing.make_worktree(places, v1.PrepareWorkspaceRequest(session=setup))
    setup.cwd = str(folder := places.folder_of(record.worktree))
    preparing.finish_worktree(places, setup, is_new=True)
    start = files_in(folder)
    sh(CHANGE, folder)
    sh("sed -i 18s/.*/ours/ lines old", repository)
    changed = files_in(folder)

    def crash_and_repeat(work, request):
        with monkeypatch.context() as patch, pytest.raises(Killed), opened(places, setup) as files:  # noqa: PT012
            dying_at(step, patch)
            work(files, request)
        with opened(places, setup) as files:
            return work(files, request)

    assert not crash_and_repeat(changes.apply, v1.WriteChangeRequest()).conflicts
    seen = sh("ls; grep -h [a-z] lines new sub", repository).split()
    assert seen == ["lines", "new", "sub", "theirs", "ours", "ours", "file"]
    crash_and_repeat(changes.restore, v1.RestoreFilesRequest(request_id="back"))
    assert files_in(folder) == start
    crash_and_repeat(changes.restore, v1.RestoreFilesRequest(request_id="undo", undo=True))
    assert files_in(folder) == changed
