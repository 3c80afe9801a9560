"""A service that cannot start: each way of asking gives the real cause, and what to do about it."""

import os
import socket

import pytest

from omniloop import CallError, Client, v1
from tests.cli.harness import bring_up, configure, engine_table
from tests.support import eventually


@pytest.fixture
def busy():
    """An address on which this process listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def failing_engines(busy, log):
    """The tables of engines that fail in different ways, and the words to expect of each."""
    tables = [
        engine_table("crash", ["sh", "-c", "echo No good; exit 3"]),
        engine_table("typo", ["no-such-program"]),
        engine_table("port") + f'listen = "{busy}"\n',
        "[engines.unknown]\nidle_seconds = 1\n",
    ]
    return "".join(tables), {
        "crash": ["crash exited with status 3: No good", log],
        "typo": ["Cannot run no-such-program", "Correct engines.typo.command in /"],
        "port": [f"Cannot listen on {busy}", "Stop it, or set another `listen`"],
        "unknown": ["not installed", "Set engines.unknown.command in /"],
    }


def assert_every_door_gives_the_causes(cli, expected):
    doctor = " ".join(cli("doctor", status=1).stdout.split())
    listed = {engine.id: engine.problem for engine in cli.json(v1.Engine, "engines")}
    with Client(home=cli.system.home) as client:
        problems = {engine.id: engine.problem for engine in client.list_engines()}
        for name, phrases in expected.items():
            with pytest.raises(CallError) as refusal:
                client.create_session(engine=name, cwd=cli.cwd)
            run = cli.error("run", "-e", name, "hello")
            for told in (run, doctor, listed[name].message, problems[name].message, refusal.value):
                assert [phrase for phrase in phrases if phrase not in str(told)] == []
                assert "Run: omniloop up" not in str(told)
            assert listed[name].fix == problems[name].fix == ""
    assert "Fix omniloop up" not in doctor


def test_under_up_the_cause_is_given_until_it_is_put_right(cold, busy):
    tables, expected = failing_engines(busy, "the output of `omniloop up`")
    up = bring_up(cold, extra=tables)
    assert_every_door_gives_the_causes(cold, expected)

    def delays():
        return [e["in_seconds"] for e in up.logged("restarting") if e["name"] == "crash"]

    eventually(lambda: len(delays()) >= 3)
    assert delays()[:3] == [0.25, 0.5, 1]

    configure(cold, "typo")
    assert cold("run", "-e", "typo", "It works now.").stdout == "It works now.\n"


def test_on_demand_the_cause_is_given_and_so_is_that_of_a_taken_port(cold, busy, tmp_path):
    tables, expected = failing_engines(busy, "on-demand.log")
    configure(cold, "fake", listen=busy, extra=tables)
    holding = cold.start("run", "-e", "fake", f"wait {tmp_path}/done")
    holding.expect("Session ")
    assert_every_door_gives_the_causes(cold, expected)

    general = " ".join(cold("doctor", status=1).stdout.split("\n\n")[0].split())
    for told in (holding.err, general):
        assert f"`omniloop up` cannot listen on {busy}: Address already in use by " in told
        assert f"(process {os.getpid()})" in told
        assert "Stop it, or set another `listen` under [router]" in told
    (tmp_path / "done").touch()
    holding.wait()


def test_up_and_the_client_name_the_router_of_another_home(cold, system):
    configure(cold, listen=system.address)
    error = cold.as_process.error("up")
    assert f"Cannot listen on {system.address}: Address already in use" in error
    assert f"the router of {system.home} (process {system.pid('router')})" in error
    assert "Stop it, or set another `listen` under [router]" in error
    assert cold.services() == {}
    with Client(home=cold.system.home, token="ours") as client, pytest.raises(CallError) as refusal:
        client.get_settings()
    assert f"No router runs on {cold.system.home}, so something else has" in str(refusal.value)
