"""What a fault leaves running, held or on disk does not stay so."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from omniloop import v1
from omniloop.kit.session.record import SessionRecord
from tests.support import eventually, read_up_to
from tests.systems import fake_config


@pytest.fixture
def records(system):
    return system.home / "engines" / "fake" / "sessions"


@pytest.mark.parametrize("logged", [True, False], ids=["begun before", "begun meanwhile"])
def test_a_subagent_whose_turn_was_fenced_is_stopped(system, client, session, tmp_path, logged):
    go, running, wrong = tmp_path / "go", tmp_path / "running", tmp_path / "wrong-token"
    turn = client.prompt(session, f"wait {go}; background {running}")
    read_up_to(turn, "route_selected")
    if logged:
        go.touch()
        turn.result()
    system.kill("router")
    go.touch()
    eventually(running.exists)
    wrong.write_text("wrong")
    system.write_config(fake_config(f'token_file = "{wrong}"', "engine_grace_seconds = 0.1"))
    system.start("router", wait=False)
    try:
        eventually(lambda: not any(each.running_turn_id for each in client.list_sessions()))
        assert running.exists()
    finally:
        system.write_config(fake_config())
        system.wait_ready()

    eventually(lambda: not running.exists(), timeout=20)
    assert client.prompt(session, "say again").result().completed


def test_a_copy_that_the_router_never_committed_is_deleted(
    system, client, session, workspace, records
):
    client.prompt(session, "say one").result()
    kept = client.fork_session(session).id
    before = {*records.iterdir()}
    (workspace / "hold-fork").touch()
    with ThreadPoolExecutor() as threads:
        threads.submit(client.stub.ForkSession, v1.ForkSessionRequest(session_id=session))
        (copy,) = eventually(lambda: {*records.iterdir()} - before)
        os.kill(system.pid("router"), signal.SIGSTOP)
        try:
            (workspace / "hold-fork").unlink()
            eventually((copy / "native_ref").exists)
        finally:
            system.kill("router")
            system.start("router")

    eventually(lambda: not copy.exists(), timeout=20)
    assert client.prompt(kept, "history").result().text == "say one|history"


def test_an_idle_session_is_let_go_for_another_process_that_asks(client, session, records):
    client.prompt(session, "say one").result()
    rival = SessionRecord(records, session)

    asyncio.run(asyncio.wait_for(rival.lock(), 20))
    rival.unlock()

    assert client.prompt(session, "history").result().text == "say one|history"


def test_a_start_that_hangs_does_not_hold_later_turns_up(start_system, workspace):
    system = start_system(["fake"], fake_config("open_seconds = 0.5"))
    hold = workspace / "hold-open"
    hold.touch()
    with system.client() as client:
        session_id = client.create_session(engine="fake", cwd=workspace).id
        failure = client.prompt(session_id, "say one").result().ended.failure
        assert (failure.code, "in 0.5 s" in failure.message) == ("STALLED", True)
        hold.unlink()
        assert client.prompt(session_id, "say two").result().completed


@pytest.mark.expects_error("startup_files_failed")
def test_an_engine_that_cannot_list_its_startup_files_goes_on(start_system, workspace):
    system = start_system(["fake"], fake_config(), {"OMNILOOP_NO_SPARES": ""})
    (workspace / "unlistable").touch()
    with system.client() as client:
        session_id = client.create_session(engine="fake", cwd=workspace).id
        client.prompt(session_id, "say one").result()
        eventually(lambda: "It was told to fail" in system.log("fake"))
        assert client.prompt(session_id, "say two").result().completed
