"""SIGKILL for native processes and for engine services, on all engines in the same blow."""

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.testing import LocalSystem
from tests import processes
from tests.e2e.held_turns import (
    Agent,
    HeldTurn,
    assert_go_on,
    assert_gone,
    complete,
    hold,
    one_agent_each,
)
from tests.support import eventually, messages, read_up_to

pytestmark = [pytest.mark.xdist_group("crashes"), pytest.mark.timeout(300)]

# Far beyond any test's patience: a death must be noticed, and not waited out.
CONFIG = "[router]\nengine_grace_seconds = 3600\nprompt_wait_seconds = 3600\n"


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, engines):
    with LocalSystem(tmp_path_factory.mktemp("crashes"), model, engines, CONFIG) as system:
        yield system


@pytest.fixture(scope="module")
def agents(system, tmp_path_factory):
    with one_agent_each(system, tmp_path_factory.mktemp("work")) as agents:
        assert_go_on(agents)
        yield agents


@pytest.fixture(scope="module")
def unconfined(system, tmp_path_factory):
    """A sandbox takes its commands with it when it dies. These have only omniloop to do that."""
    folder = tmp_path_factory.mktemp("work")
    with one_agent_each(system, folder, sandbox="danger-full-access") as agents:
        yield agents


def assert_interrupted(turns):
    for turn in turns:
        result = turn.assert_cut(v1.TURN_END_REASON_INTERRUPTED)
        failure = result.ended.failure
        assert (failure.code, failure.retryable) == (Code.ENGINE_CRASHED, True), turn
        assert all(closed.outcome_unknown for closed in messages(result.events, v1.ROLE_TOOL)), turn


def assert_never_ran_again(turns):
    for turn in turns:
        assert (len(turn.script.requests), turn.runs) == (1, turn.moment == "tool"), turn
        assert turn.agent.log()


def everything_under_the_engines(system):
    return [
        process
        for engine in system.engines
        for process in processes.descendants(system.pid(engine))
    ]


def start_all(system, services):
    for service in services:
        system.start(service, wait=False)
    system.wait_ready()


def kill_natives(agents):
    natives = {native for agent in agents for native in agent.natives()}
    for native in natives:
        native.kill()
    return natives


def test_a_dead_native_process_costs_only_the_turns_that_it_was_running(agents, unconfined):
    spared = hold([agent for agent in unconfined if agent.engine not in processes.SHARING], "text")
    sharers = hold([agent for agent in unconfined if agent.engine in processes.SHARING], "text")
    turns = hold(agents, "approval")
    queued = [HeldTurn(agent, "text") for agent in agents]

    assert len(kill_natives(agents)) == len(agents)

    assert_interrupted([*turns, *sharers])
    complete([*spared, *queued])
    assert_never_ran_again([*turns, *sharers])


def test_a_native_process_that_dies_in_text_and_again_as_it_starts_costs_those_two_turns(agents):
    turns = hold(agents, "text")
    kill_natives(agents)
    assert_interrupted(turns)

    for agent in agents:
        early = HeldTurn(agent, "text")
        eventually(lambda agent=agent: kill_natives([agent]))
        assert early.turn.result().ended.failure.code == Code.ENGINE_CRASHED, early

    assert_go_on(agents)
    assert_never_ran_again(turns)


@pytest.mark.parametrize("engine", processes.SHARING)
def test_a_crash_while_a_session_closes_is_no_fault_of_the_service(
    system, agents, engine, tmp_path
):
    sharers = [agent for agent in agents if agent.engine == engine]
    closing = [Agent(system, agent.client, agent.engine, tmp_path) for agent in sharers]
    assert_go_on(closing)
    for agent in closing:
        agent.natives()[0].suspend()
        agent.client.delete_session(agent.id)
    # Orders arrive in order: once these have started, the closes are waiting for an answer.
    turns = [HeldTurn(agent, "text") for agent in sharers]
    for held in turns:
        read_up_to(held.turn, "turn_started")

    kill_natives(sharers)

    for held, agent in zip(turns, closing, strict=True):
        assert held.turn.result().ended.failure.code == Code.ENGINE_CRASHED, held
        eventually(lambda agent=agent: not agent.state_folder.exists())
        assert "Traceback" not in system.log(agent.engine)  # Not even in a warning.


def test_no_command_outlives_its_native_process_or_that_one_s_subreaper(unconfined):
    for victim_of in (lambda native: native, lambda native: native.parent()):
        turns = hold(unconfined, "tool")
        victims = [victim_of(native) for agent in unconfined for native in agent.natives()]
        doomed = [process for victim in victims for process in processes.descendants(victim.pid)]

        for victim in victims:
            victim.kill()

        assert_interrupted(turns)
        assert_gone(doomed)


def test_a_dead_engine_service_costs_only_its_turns_and_leaves_no_process(
    system, agents, unconfined
):
    turns = [*hold(agents, "approval"), *hold(unconfined, "tool")]
    queued = [HeldTurn(agent, "text") for agent in agents]
    doomed = everything_under_the_engines(system)

    for engine in system.engines:
        system.kill(engine)

    assert_interrupted(turns)
    assert_gone(doomed)
    start_all(system, system.engines)
    complete(queued)
    assert_never_ran_again(turns)


def test_the_router_and_the_engines_may_die_together(system, agents, unconfined):
    turns = [*hold(unconfined, "text"), *hold(agents, "tool")]
    queued = [HeldTurn(agent, "text") for agent in (*agents, *unconfined)]
    doomed = everything_under_the_engines(system)

    for service in ("router", *system.engines):
        system.kill(service)

    assert_gone(doomed)
    start_all(system, (*system.engines, "router"))
    assert_interrupted(turns)
    complete(queued)
    assert_never_ran_again(turns)
