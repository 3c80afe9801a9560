"""Commands that find nothing running."""

from contextlib import closing

from omniloop import v1
from omniloop.home.discovery import ROUTER
from omniloop.testing import Gate, Reply
from tests.cli.harness import ON_CODEX, alive, parse_lines
from tests.support import eventually


def test_overlapping_commands_share_services_until_the_last_one_ends(cold, model):
    gates = {"the first command": Gate(), "the second command": Gate()}
    for phrase, gate in gates.items():
        model.on(phrase, Reply(gate, f"Answered {phrase}."))
    first = cold.start("run", *ON_CODEX, "the first command")
    gates["the first command"].wait_reached()
    assert cold.services().keys() == {ROUTER, "codex"}
    second = cold.start("run", "-e", "pi", "-m", "completions/gpt-4.1", "the second command")
    gates["the second command"].wait_reached()
    everything = first.descendants()
    gates["the first command"].open()
    assert first.wait().out == "Answered the first command.\n"
    gates["the second command"].open()
    assert second.wait().out == "Answered the second command.\n"
    assert cold.services() == {}
    eventually(lambda: not alive(everything), timeout=20)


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


def test_a_home_that_is_run_by_hand_gets_no_second_router(cold):
    with closing(cold.system) as system:
        system.start("pi")
        assert "though other services do (pi)" in cold.error("sessions")
        system.start("router")
        assert f"as process {system.pid('router')}" in cold.error("up")
