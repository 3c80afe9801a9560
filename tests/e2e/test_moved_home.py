"""`$OMNILOOP_HOME` can be moved, or restored in another place, and its sessions go on."""

import shutil
from contextlib import contextmanager

import pytest

from omniloop.testing import LocalSystem, Shell
from tests.driver_harness import PNG
from tests.support import eventually


@pytest.fixture
def running(model, engine):
    """Runs a system on the home under a folder, and gives a client of it."""

    @contextmanager
    def running(root):
        with LocalSystem(root, model, [engine]) as system, system.client() as client:
            yield system, client

    return running


@pytest.fixture
def say(model, phrase):
    """Runs a turn that the model answers "NAME said". Gives the turn and the model's request."""

    def say(client, session_id, name, *first_replies, **options):
        script = model.on(f"{phrase} {name}", *first_replies, f"{phrase} {name} said")
        turn = client.prompt(session_id, f"{phrase} {name}", **options)
        assert turn.result().completed, turn.result().ended
        return turn, script.requests[-1]

    return say


def answered(request):
    """The names of the earlier turns whose answers the request holds."""
    return [m.text.split()[1] for m in request.messages if m.role == "assistant" and m.text]


def contents(folder):
    """Each path under the folder with its time of change, and its bytes if it is a file."""
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def transcripts(home):
    return [path for path in home.glob("engines/**/*.jsonl*") if path.is_file()]


def delete(system, client, session_id):
    """Deletes a session, and waits until its engine has done so too."""
    [folder] = system.home.glob(f"engines/*/sessions/{session_id}")
    client.delete_session(session_id)
    eventually(lambda: not folder.exists())


def test_sessions_go_on_in_a_copy_of_the_home_and_after_a_move(
    tmp_path, engine, workspace, running, say
):
    original, copy, moved = (tmp_path / name for name in ("original", "copy", "moved"))
    with running(original) as (system, client):
        options = {"model": system.model_for(engine), "sandbox": "workspace-write"}
        parent = client.create_session(engine=engine, cwd=workspace, **options).id
        first, _ = say(client, parent, "one", Shell("true"), images=PNG)
        say(client, parent, "two")
        fork = client.fork_session(parent).id
    untouched = contents(system.home)
    # Like `cp -r` and most backups, this makes a file of its own for each hard link.
    shutil.copytree(system.home, copy / system.home.name, symlinks=True)

    with running(copy) as (copied, client):
        _, request = say(client, parent, "three", Shell('touch "$TMPDIR/scratch"'))
        assert answered(request) == ["one", "two"]
        later_fork = client.fork_session(parent, turn_id=first.id).id
        delete(copied, client, parent)
        for session_id, expected in ((later_fork, ["one"]), (fork, ["one", "two"])):
            _, request = say(client, session_id, "four")
            assert (answered(request), len(request.images)) == (expected, 1)
            delete(copied, client, session_id)
        assert not transcripts(copied.home)
    assert contents(system.home) == untouched

    original.rename(moved)
    with running(moved) as (system, client):
        delete(system, client, parent)  # Its engine has not opened it in this place.
        assert answered(say(client, fork, "five")[1]) == ["one", "two"]
        delete(system, client, fork)
        assert not transcripts(system.home)
