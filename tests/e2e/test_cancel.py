"""A cancel at any moment, heeded or not, on all engines at once."""

import pytest

from omniloop import v1
from omniloop.service.status import Reason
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
from tests.support import eventually, read_up_to, refused

pytestmark = [pytest.mark.xdist_group("cancel"), pytest.mark.timeout(300)]

CANCELLED = v1.TURN_END_REASON_CANCELLED


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, engines):
    with LocalSystem(tmp_path_factory.mktemp("cancel"), model, engines) as system:
        yield system


@pytest.fixture(scope="module")
def agents(system, tmp_path_factory):
    with one_agent_each(system, tmp_path_factory.mktemp("work")) as agents:
        yield agents


@pytest.fixture(scope="module")
def unconfined(system, tmp_path_factory):
    """A sandbox takes its commands with it when it dies. These have only omniloop to do that."""
    folder = tmp_path_factory.mktemp("work")
    with one_agent_each(system, folder, sandbox="danger-full-access") as agents:
        yield agents


def cancel(turns):
    for held in turns:
        assert held.agent.client.cancel(held.agent.id, turn_id=held.turn.id) == [held.turn.id]


def assert_cancelled(turns):
    for held in turns:
        assert held.turn.result().ended.reason == CANCELLED, held


def test_a_cancel_does_not_wait_for_an_engine_that_is_starting(agents):
    natives = [eventually(agent.natives)[0] for agent in agents]
    for native in natives:
        native.suspend()
    turns = [HeldTurn(agent, "tool") for agent in agents]
    for held in turns:
        read_up_to(held.turn, "turn_started")

    cancel(turns)

    assert_cancelled(turns)
    for native in filter(processes.is_alive, natives):
        native.resume()
    assert_go_on(agents)
    assert [held.runs for held in turns] == [0] * len(agents)


def test_a_cancel_right_behind_its_prompt_is_not_lost(agents):
    turns = []
    for last_seen in ("", "turn_started", "route_selected"):
        for agent in agents:
            turns.append(held := HeldTurn(agent, "text"))
            if last_seen:
                read_up_to(held.turn, last_seen)
            cancel([held])
        assert_cancelled(turns)

    assert_go_on(agents)
    assert all(len(held.script.requests) <= 1 for held in turns)


def test_a_prompt_that_is_cancelled_before_hand_over_never_runs(agents):
    running = hold(agents, "text")
    queued = [HeldTurn(agent, "tool") for agent in agents]

    cancel(queued)

    complete(running)
    assert_cancelled(queued)
    assert_go_on(agents)
    for held in queued:
        assert (held.script.requests, held.runs) == ([], 0), held
        assert not any(held.phrase in request.text for request in held.agent.system.model.requests)


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_cancel_ends_its_turn_and_commands_and_other_sessions_go_on(agents, unconfined, moment):
    others = hold(unconfined, "tool")
    turns = hold(agents, moment)

    cancel(turns)

    for held in turns:
        held.assert_cut(CANCELLED)
        if moment == "approval":
            with refused(Reason.INTERACTION_NOT_OPEN):
                held.release()
    assert all(processes.is_alive(command) for other in others for command in other.commands)
    complete(others)
    assert_go_on(agents)


def test_a_cancel_kills_commands_that_no_sandbox_holds(unconfined):
    turns = hold(unconfined, "tool")

    cancel(turns)

    for held in turns:
        held.assert_cut(CANCELLED)
    assert_go_on(unconfined)


def test_a_cancel_that_the_engine_ignores_ends_its_process(agents, unconfined):
    # Those that share the frozen process go down with it.
    others = hold([agent for agent in agents if agent.engine not in processes.SHARING], "text")
    turns = hold(unconfined, "tool")
    natives = [native for agent in unconfined for native in agent.natives()]
    assert len(natives) == len(agents)
    for native in natives:
        native.suspend()

    cancel(turns)

    for held in turns:
        held.assert_cut(CANCELLED)
    assert_gone(natives)
    complete(others)
    assert_go_on([*agents, *unconfined])
