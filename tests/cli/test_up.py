"""`omniloop up` and `omniloop restart`."""

import os
import signal
import threading
import time
import venv
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from omniloop import Client, grammar, v1
from omniloop.home.discovery import ROUTER
from omniloop.testing import Gate, Reply, Shell
from tests.cli.harness import ON_FAKE, alive, bring_up, configure, parse_lines
from tests.support import deltas, eventually, read_up_to


def new_session(client, workspace):
    return client.create_session(engine="codex", cwd=workspace, model="responses/gpt-5.5").id


def test_up_restarts_what_dies_and_follows_the_config(cold, tmp_path):
    up = bring_up(cold, "fake")
    assert "already running" in cold.error("up")

    run = cold.start("run", *ON_FAKE, "--json", f"partial Before; wait {tmp_path}/go; say -after")
    run.expect('"textDelta": "Before"')
    os.kill(*cold.services()[ROUTER], signal.SIGKILL)
    (tmp_path / "go").touch()
    events = parse_lines(v1.Event, run.wait().out)
    grammar.check_log(events)
    assert "".join(deltas(events)) == "Before-after"

    (first,) = cold.services()["fake"]
    os.kill(first, signal.SIGKILL)
    eventually(lambda: first not in cold.services().get("fake", ()))
    history = cold("run", "-s", events[0].session_id, "history").stdout
    assert history.count("partial Before") == 1

    configure(cold, "other")
    eventually(lambda: cold.services().keys() == {ROUTER, "other"})
    everything = up.descendants()
    up.process.terminate()
    up.wait()
    assert not alive(everything)


def test_an_idle_up_sleeps_and_one_ctrl_c_lets_turns_finish_but_a_second_does_not(
    cold, workspace, tmp_path
):
    up = bring_up(cold, "fake")
    supervisor = psutil.Process(up.process.pid)

    def sleeps_for_a_while():
        wake_ups = supervisor.num_ctx_switches()
        time.sleep(0.6)  # Only time can show that nothing happens.
        return supervisor.num_ctx_switches() == wake_ups

    eventually(sleeps_for_a_while, timeout=10)

    with Client(home=cold.system.home) as client:
        finishing, cut = (
            client.prompt(client.create_session(engine="fake", cwd=workspace).id, f"say Hm; {then}")
            for then in (f"wait {tmp_path}/go; say Made it.", "hang")
        )
        read_up_to(finishing, "chunk")
        read_up_to(cut, "chunk")
        everything = up.descendants()
        up.process.send_signal(signal.SIGINT)
        eventually(lambda: up.logged("draining"))
        (tmp_path / "go").touch()
        assert finishing.result().text == "Made it."
        up.process.send_signal(signal.SIGINT)
        assert cut.result().ended.reason == v1.TURN_END_REASON_INTERRUPTED
    up.wait()
    assert not alive(everything)


@pytest.mark.engines("codex")
def test_nothing_outlives_a_killed_up(cold, model, workspace):
    up = bring_up(cold, "codex")
    model.on("sleep for ever", Shell("setsid sleep 600 & echo started; sleep 600"))
    with Client(home=cold.system.home) as client:
        client.prompt(new_session(client, workspace), "sleep for ever")
    eventually(lambda: sum(p.name() == "sleep" for p in alive(up.descendants())) == 2)
    everything = up.descendants()
    up.process.kill()
    eventually(lambda: not alive(everything), timeout=20)


def test_a_faulty_config_ends_a_start_in_one_line(cold):
    configure(cold, extra="enabeld = true\n")
    assert "unknown key `enabeld`" in cold.error("up")
    assert "unknown key `enabeld`" in cold.error("run", "hello")


@pytest.mark.engines("codex", "pi")
def test_restart_replaces_an_engine_under_load(cold, model, workspace, bare_environment):
    environment, empty = bare_environment, workspace.with_name("empty")
    venv.create(empty, symlinks=True)
    up = bring_up(cold, "codex", "pi")
    before = cold.services()
    assert "It runs: codex, pi" in cold.error("restart", "kodex")
    refused = cold("restart", "codex", "--from", empty, status=1)
    assert "codex was left as it is" in refused.stderr
    assert "No module named engine_codex" in refused.stderr
    assert "install pi" in cold("restart", "pi", "--from", environment, status=1).stderr
    eventually(lambda: cold.services() == before)

    gate, enough, ends = Gate(), threading.Event(), []
    model.on("a long turn", Reply("Begun on the old, ", gate, "and ended there."))
    model.on("a quick turn", Reply("Quick.", delay=0.3))
    recall = model.on("what came before", "I recall.")

    def keep_busy(client):
        session_id = new_session(client, workspace)
        while not enough.is_set():
            for chosen in (session_id, new_session(client, workspace)):
                ends.append(client.prompt(chosen, "a quick turn").result().ended)

    with Client(home=cold.system.home) as client, ThreadPoolExecutor() as threads:
        long = client.prompt(new_session(client, workspace), "a long turn")
        gate.wait_reached()
        load = [threads.submit(keep_busy, client) for _ in range(2)]
        try:
            restart = cold.start("restart", "codex", "--from", environment)
            restart.expect("Waiting for the old codex")
            ended_so_far = len(ends)
            eventually(lambda: len(ends) >= ended_so_far + 6)
            assert len(cold.services()["codex"]) == 2
            queued = client.prompt(long.session_id, "what came before")
        finally:
            gate.open()
            enough.set()
        for worker in load:
            worker.result()
        assert long.result().text == "Begun on the old, and ended there."
        assert queued.result().completed
    assert restart.wait().out.startswith("Restarted codex: Codex")
    assert "and ended there." in recall.requests[0].text
    assert {end.reason for end in ends} == {v1.TURN_END_REASON_COMPLETED}
    after = cold.services()
    assert (after[ROUTER], after["pi"]) == (before[ROUTER], before["pi"])
    assert psutil.Process(*after["codex"]).cmdline()[0] == str(environment / "bin" / "python")
    assert up.logged("restarting") == []
