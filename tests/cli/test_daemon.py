"""`omniloop up` in the background, and a program that needs none."""

import subprocess
import sys

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.home.discovery import ROUTER
from tests.cli.harness import ON_FAKE, configure


@pytest.fixture
def cli(cold):
    yield cold.as_process
    cold("down", "--now")


def test_a_detached_system_says_what_it_does_and_waits_for_nobody(cli, cold, workspace):
    route = '[providers.own]\napi = "openai-completions"\nbase_url = "http://127.0.0.1:1"\n'
    configure(cli, "fake", extra=f'{route}api_key_env = "OWN_KEY"\nmodels = ["m"]\n')
    assert cold("status", status=1).stdout == "omniloop is not running.\n"
    address = cli("up", "--detach", env={"OWN_KEY": "old-made-up-key"}).stdout.split()[4][:-1]
    assert "already running" in cli.error("up", "-d")
    for key, is_new in (("old-made-up-key", False), ("new-made-up-key", True)):
        warned = cold("run", "-e", "fake", "-m", "own/m", "Hello", env={"OWN_KEY": key}).stderr
        assert ("without this shell's $OWN_KEY" in warned, "made-up" in warned) == (is_new, False)
    cli.system.address = address
    with cli.system.client() as client:
        ids = [cold("new", *ON_FAKE, "--approvals", "ask").stdout.strip() for _ in "12"]
        asking, working = (
            client.prompt(ids[0], "ask"),
            client.prompt(ids[1], f"wait {workspace}/go"),
        )
        next(event for event in asking if event.HasField("interaction_requested"))
        next(working)
    shown = cold("status").stdout
    assert all(words in shown for words in (address, ids[0], "waiting"))

    down = cli.start("down")
    down.expect(f"Session {ids[0]} waits for a person")
    (workspace / "go").touch()
    down.wait()

    assert cli.services() == {}
    assert f"Session {ids[0]} waits for a person" in cold("logs", "-n", "1000").stdout
    ends = [cold.json(v1.TurnSummary, "turns", it)[0].ended for it in ids]
    assert [(it.reason, it.failure.code) for it in ends] == [
        (v1.TURN_END_REASON_INTERRUPTED, Code.SHUTDOWN),
        (v1.TURN_END_REASON_COMPLETED, ""),
    ]


def test_a_detached_start_that_fails_says_why(cli):
    configure(cli, "fake")
    assert "--listen" in cli.error("up", "--detach", "--listen", "nonsense")


def test_systemd_accepts_the_unit(cold, tmp_path):
    env = {"OMNILOOP_HOME": str(tmp_path / "a 100% home")}
    cold("install", "service", env=env)
    unit = cold.system.user_home / ".config/systemd/user/omniloop.service"

    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, check=True)

    assert (b"omniloop" in checked.stderr, "a 100%% home" in unit.read_text()) == (False, True)
    unit.write_text("[Unit]")
    assert "has not written it" in cold.error("install", "service")


def test_local_needs_no_daemon_and_leaves_none(cli):
    configure(cli, "fake")
    program = """if True:
        import asyncio, omniloop
        async def main():
            async with omniloop.local("fake") as client:
                print(await client.run("Async", engine="fake"))
        with omniloop.local() as client:
            print(client.run("Blocking", engine="fake"))
            asyncio.run(main())
    """

    done = subprocess.run(
        [sys.executable, "-c", program],
        env=cli.system.env,
        cwd=cli.cwd,
        capture_output=True,
        check=True,
    )

    assert (done.stdout, ROUTER in cli.services()) == (b"Blocking\nAsync\n", False)
