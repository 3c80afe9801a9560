"""A host that is killed at each step, and a host's own tests."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from omniloop.testing import Shell

EXAMPLE = Path(__file__).parents[2] / "examples/restartable_host.py"
# A step is the moment before or after a call to the router, or after an event.
DYING = """
import itertools, os, runpy, sys
from omniloop.client.connection import Connection
from omniloop.client.feed import Feed

steps, last = itertools.count(), int(sys.argv.pop(1))

def step():
    if next(steps) == last:
        os.kill(os.getpid(), 9)

def dying(real, matters):
    async def call(*arguments, **more):
        if matters(*arguments) is True:
            step()
        result = await real(*arguments, **more)
        if matters(*arguments) and not (hasattr(result, "chunk") and result.HasField("chunk")):
            step()
        return result
    return call

Connection.call = dying(Connection.call, lambda *_: True)
Feed.next_event = dying(Feed.next_event, lambda feed: hasattr(feed._request, "content") and 1)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.parametrize("engine", ["pi"])
def test_a_host_that_dies_at_each_step_asks_nothing_twice(
    system, client, model, engine, workspace, phrase
):
    commands = [Shell(f"echo {word} >> done", escalate=True) for word in ("one", "two")]
    for last in itertools.count():
        (folder := workspace / str(last)).mkdir()
        ticket, asked = f"{phrase}-{last}.", ""
        model.on(ticket, *commands, "Finished")
        for dies_at in (last, -1):
            arguments = [str(dies_at), EXAMPLE, engine, system.model_for(engine), ticket, ticket]
            done = subprocess.run(
                [sys.executable, "-uc", DYING, *arguments],
                input="y\ny\n",
                cwd=folder,
                env=system.env,
                capture_output=True,
                text=True,
                check=False,
            )
            asked += done.stdout
            if done.returncode != -9:
                break
        assert (done.returncode, done.stdout.endswith("'Finished'\n")) == (0, True), done.stderr
        assert (asked.count("Allow"), (folder / "done").read_text()) == (2, "one\ntwo\n")
        (session,) = client.list_sessions(cwd=folder)
        client.delete_session(session.id)
        if dies_at == last:
            break
    assert last > 15


HOSTS_TEST = """
import omniloop
from omniloop.testing import EditFile, ReadFile

def fix(task):
    with omniloop.local() as client:
        return client.run(task, sandbox="workspace-write", result=list[int])

def test_first(omniloop_model, omniloop_workspace):
    (omniloop_workspace / "a.txt").write_text("old\\n")
    omniloop_model.on("Fix", ReadFile("a.txt"), EditFile("a.txt", "old", "new"), "[1]")
    assert fix("Fix it") == [1]
    assert (omniloop_workspace / "a.txt").read_text() == "new\\n"

def test_second(omniloop_model, omniloop_client):
    assert (omniloop_model.requests, [*omniloop_client.list_sessions()]) == ([], [])
"""


def test_a_hosts_own_tests_get_a_system_from_the_plugin(system, engine, workspace):
    (workspace / "test_host.py").write_text(HOSTS_TEST)

    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"--omniloop-engine={engine}"],
        cwd=workspace,
        env=system.env | {"TMPDIR": str(workspace.parent)},
        capture_output=True,
        text=True,
        check=False,
    )

    assert "2 passed" in done.stdout, done.stdout + done.stderr
