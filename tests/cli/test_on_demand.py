"""Commands that find nothing running."""

from contextlib import closing

import pytest

from omniloop import v1
from omniloop.cli.commands import serve
from omniloop.home.discovery import ROUTER
from omniloop.supervisor import on_demand
from omniloop.testing import Gate, Reply
from tests.cli.harness import ON_CODEX, alive, configure, parse_lines
from tests.support import eventually


def test_overlapping_commands_share_services_until_the_last_one_ends(cold, tmp_path):
    configure(cold, "fake", "other")

    def start(engine):
        steps = f"wait {tmp_path}/{engine}; say Answered by {engine}."
        run = cold.start("run", "-e", engine, steps)
        run.expect("Session ")
        return run

    first = start("fake")
    assert cold.services().keys() == {ROUTER, "fake"}
    second = start("other")
    everything = first.descendants()
    (tmp_path / "fake").touch()
    assert first.wait().out == "Answered by fake.\n"
    (tmp_path / "other").touch()
    assert second.wait().out == "Answered by other.\n"
    assert cold.services() == {}
    eventually(lambda: not alive(everything), timeout=20)


@pytest.mark.engines("codex")
def test_a_killed_command_leaves_no_process_and_a_session_that_resumes(cold, model):
    gate = Gate()
    model.on("the password is plugh", Reply("Noted", gate))
    script = model.on("what was the password", "It was plugh.")
    run = cold.start("run", *ON_CODEX, "the password is plugh")
    gate.wait_reached()
    everything = run.descendants()
    run.process.kill()
    eventually(lambda: not alive(everything), timeout=20)
    listings = [cold.start("sessions", "--json") for _ in range(3)]
    assert len({listing.wait().out for listing in listings}) == 1
    (session,) = parse_lines(v1.Session, listings[0].out)
    assert not session.running_turn_id
    assert cold("run", "-s", session.id, "what was the password").stdout == "It was plugh.\n"
    assert "the password is plugh" in script.requests[0].user_text


def test_a_home_that_is_run_by_hand_gets_no_second_router(cold, monkeypatch):
    for module in (on_demand, serve):
        monkeypatch.setattr(module, "LEFTOVER_SECONDS", 0.1)
    configure(cold, "fake")
    with closing(cold.system) as system:
        system.start("fake")
        assert "though other services do (fake)" in cold.error("sessions")
        system.start("router")
        assert f"as process {system.pid('router')}" in cold.error("up")
