"""What the kit does, for any engine, when the engine or the router does not keep up."""

import pytest

from omniloop import v1
from omniloop.testing import LocalSystem
from tests.support import deltas, eventually, read_up_to
from tests.systems import fake_config

pytestmark = pytest.mark.xdist_group("kit-limits")


@pytest.fixture(scope="module")
def system(tmp_path_factory, model):
    config = fake_config("max_outbox_mib = 1\ncancel_seconds = 0.2\ndrain_seconds = 0.2")
    with LocalSystem(tmp_path_factory.mktemp("limits"), model, ["fake"], config) as system:
        yield system


def test_a_full_outbox_costs_only_its_largest_producer(system, client, new_session, tmp_path):
    go = tmp_path / "go"
    loud = client.prompt(new_session(), f"wait {go}; flood 200000")
    quiet = client.prompt(new_session(), f"wait {go}; stream 5")
    for turn in (loud, quiet):
        read_up_to(turn, "route_selected")
    system.kill("router")

    go.touch()
    eventually(lambda: "outbox is full" in system.log("fake"))
    system.start("router")

    assert quiet.result().completed
    assert loud.result().ended.failure.code == "LIMIT_EXCEEDED"
    assert deltas(loud.result().events)[:2] == ["w0 ", "w1 "]
    assert client.prompt(loud.session_id, "say again").result().completed


def test_an_ignored_cancel_ends_the_turn_by_force(client, session):
    turn = client.prompt(session, "partial kept; deaf")
    read_up_to(turn, "chunk")

    client.cancel(session)

    assert (turn.result().ended.reason, turn.result().text) == (
        v1.TURN_END_REASON_CANCELLED,
        "kept",
    )
    assert client.prompt(session, "history").result().text == "partial kept; deaf|history"


def test_a_drain_has_a_deadline_and_keeps_the_queue(system, client, session):
    endless = client.prompt(session, "hang")
    queued = client.prompt(session, "history")
    read_up_to(endless, "route_selected")

    system.stop("fake")
    system.start("fake")

    assert endless.result().ended.reason == v1.TURN_END_REASON_INTERRUPTED
    assert "was stopped" in endless.result().ended.failure.message
    assert queued.result().text == "hang|history"
