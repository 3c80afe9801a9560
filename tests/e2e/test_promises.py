"""What a turn and a session outlive: their host, the router, and their engine's process."""

import fcntl
import os

import pytest

from omniloop.testing import LocalSystem
from tests import processes
from tests.e2e.held_turns import (
    MOMENTS,
    HeldTurn,
    assert_go_on,
    assert_gone,
    complete,
    hold,
    one_agent_each,
)
from tests.support import eventually, of_kind

pytestmark = [pytest.mark.xdist_group("promises"), pytest.mark.timeout(300)]


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, engines):
    with LocalSystem(tmp_path_factory.mktemp("promises"), model, engines) as system:
        yield system


@pytest.fixture(scope="module")
def agents(system, tmp_path_factory):
    with one_agent_each(system, tmp_path_factory.mktemp("work")) as agents:
        assert_go_on(agents)
        yield agents


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_host_that_disconnects_loses_nothing_and_cancels_nothing(system, agents, moment):
    with system.client() as leaving:
        turns = hold(agents, moment, leaving)

    for turn in turns:
        turn.release()

    for agent, turn in zip(agents, turns, strict=True):
        eventually(lambda agent=agent: not agent.client.get_session(agent.id).running_turn_id)
        turn.rejoin()
        turn.assert_completed()


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_turn_outlives_the_router(system, agents, moment):
    turns = hold(agents, moment)
    queued = [HeldTurn(agent, "text") for agent in agents]

    system.kill("router")
    if moment != "approval":
        # The turns go on while nobody listens.
        for turn in turns:
            turn.release()
        for turn in turns:
            turn.script.wait_for_requests(1 if moment == "text" else 2)
    system.start("router")

    complete(turns)
    complete(queued)


def test_replacing_an_engine_under_load_fails_no_turn(system, agents, tmp_path):
    with one_agent_each(system, tmp_path) as others:
        assert_go_on(others)
        old = [system.start_successor(engine, wait=False) for engine in system.engines]
        system.wait_ready()
        running = hold(agents, "approval")
        queued = [HeldTurn(agent, "text") for agent in agents]
        old_natives = [native for process in old for native in processes.descendants(process.pid)]

        for process in old:
            process.drain()
        for engine in system.engines:
            eventually(lambda engine=engine: "draining" in system.log(engine))

        # Sessions that were idle move at once, while the old processes still have work.
        assert_go_on(others)
        assert all(other.natives() for other in others)
        assert not any(process.has_exited for process in old)
        complete(running)
        complete(queued)
    assert [process.popen.wait(60) for process in old] == [0] * len(agents)
    assert_gone(old_natives)


def test_deleting_a_session_stops_it_and_removes_its_native_state(system, agents, tmp_path):
    with one_agent_each(system, tmp_path) as doomed:
        assert_go_on(doomed)
        turns = hold(doomed, "tool")
        own = [n for a in doomed if a.engine not in processes.SHARING for n in a.natives()]
        names = {agent: native_name(agent) for agent in doomed}
        assert all(files_that_remember(agent, name) for agent, name in names.items())

        for agent in doomed:
            agent.client.delete_session(agent.id)

        assert_gone([*own, *(command for turn in turns for command in turn.commands)])
        for agent in doomed:
            eventually(lambda agent=agent: not agent.state_folder.exists())
            assert files_that_remember(agent, names[agent]) == []
    assert_go_on(agents)


def test_an_idle_session_releases_its_process_and_reopens_unseen(system, agents):
    system.write_config(
        "".join(f"[engines.{name}]\nidle_seconds = 0.2\n" for name in system.engines)
    )
    for engine in system.engines:
        system.stop(engine, wait=False)
    for engine in system.engines:
        system.stop(engine)
        system.start(engine, wait=False)
    system.wait_ready()
    turns = hold(agents, "text")
    own = [n for agent in agents if agent.engine not in processes.SHARING for n in agent.natives()]
    assert len(own) == len(set(system.engines) - set(processes.SHARING))
    assert all(is_held(agent) for agent in agents)
    complete(turns)
    lengths = [len(agent.log()) for agent in agents]

    if own:  # A process that sessions share may stay.
        assert_gone(own)
    eventually(lambda: not any(map(is_held, agents)))

    assert [len(agent.log()) for agent in agents] == lengths
    assert_go_on(agents)
    for agent, length in zip(agents, lengths, strict=True):
        reopened = agent.log()[length:]
        assert not of_kind(reopened, "notice") + of_kind(reopened, "native")


def is_held(agent):
    """Whether an engine service has the session's lock."""
    folder = os.open(agent.state_folder, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


def files_that_remember(agent, name):
    """The engine's files that have this name in their path, or hold the session's answer."""
    files = (path for path in agent.state_folder.parents[1].rglob("*") if path.is_file())
    answer = agent.answers[0].encode()
    return [path for path in files if name in str(path) or answer in path.read_bytes()]


def native_name(agent):
    """Pi's reference is the same for every session."""
    return agent.id if agent.engine == "pi" else (agent.state_folder / "native_ref").read_text()
