"""`omniloop up` and `omniloop restart`."""

import os
import signal
import socket
import threading
import venv
from concurrent.futures import ThreadPoolExecutor

import psutil

from omniloop import Client, grammar, v1
from omniloop.home.discovery import ROUTER
from omniloop.testing import Gate, Reply, Shell
from tests.cli.harness import ON_CODEX, alive, parse_lines
from tests.support import deltas, eventually


def configure(cli, *engines, listen="127.0.0.1:0", extra=""):
    off = {"claude-code", "codex", "in-process", "pi"} - set(engines)
    tables = "".join(f"[engines.{engine}]\nenabled = false\n" for engine in off)
    cli.system.write_config(f'[router]\nlisten = "{listen}"\n{tables}{extra}')


def bring_up(cli, *engines, **options):
    configure(cli, *engines, **options)
    up = cli.start("up")
    up.expect("omniloop is serving at 127.0.0.1:")
    return up


def new_session(client, workspace):
    return client.create_session(engine="codex", cwd=workspace, model="responses/gpt-5.5").id


def test_up_restarts_what_dies_and_follows_the_config(cold, model):
    broken = '[engines.broken]\ncommand = ["sh", "-c", "echo No good; exit 3"]\n'
    up = bring_up(cold, "codex", extra=broken)
    assert "already running" in cold.error("up")
    assert "broken exited with status 3: No good" in cold.error("new", "-e", "broken")

    gate = Gate()
    script = model.on("outlive the router", Reply("Before, ", gate, "after."))
    run = cold.start("run", *ON_CODEX, "--json", "outlive the router")
    run.expect("Before, ")
    os.kill(*cold.services()[ROUTER], signal.SIGKILL)
    gate.open()
    events = parse_lines(v1.Event, run.wait().out)
    grammar.check_log(events)
    assert "".join(deltas(events)) == "Before, after."
    assert len(script.requests) == 1

    (first,) = cold.services()["codex"]
    os.kill(first, signal.SIGKILL)
    eventually(lambda: first not in cold.services().get("codex", ()))
    again = cold("run", "-s", events[0].session_id, "outlive the router")
    assert again.stdout == "Before, after.\n"

    def delays():
        return [e["in_seconds"] for e in up.logged("restarting") if e["name"] == "broken"]

    eventually(lambda: len(delays()) >= 3)
    assert delays()[:3] == [0.25, 0.5, 1]

    configure(cold, "pi")
    eventually(lambda: cold.services().keys() == {ROUTER, "pi"})
    everything = up.descendants()
    up.process.terminate()
    up.wait()
    assert not alive(everything)


def test_one_ctrl_c_lets_turns_finish_and_a_second_does_not(cold, model, workspace):
    up = bring_up(cold, "codex")
    short, endless = Gate(), Gate()
    model.on("a short turn", Reply(short, "Made it."))
    model.on("an endless turn", Reply(endless))
    with Client(home=cold.system.home) as client:
        finishing = client.prompt(new_session(client, workspace), "a short turn")
        cut = client.prompt(new_session(client, workspace), "an endless turn")
        short.wait_reached()
        endless.wait_reached()
        everything = up.descendants()
        up.process.send_signal(signal.SIGINT)
        eventually(lambda: up.logged("draining"))
        short.open()
        assert finishing.result().text == "Made it."
        up.process.send_signal(signal.SIGINT)
        assert cut.result().ended.reason == v1.TURN_END_REASON_INTERRUPTED
    up.wait()
    assert not alive(everything)


def test_nothing_outlives_a_killed_up(cold, model, workspace):
    up = bring_up(cold, "codex")
    model.on("sleep for ever", Shell("setsid sleep 600 & echo started; sleep 600"))
    with Client(home=cold.system.home) as client:
        client.prompt(new_session(client, workspace), "sleep for ever")
    eventually(lambda: sum(p.name() == "sleep" for p in alive(up.descendants())) == 2)
    everything = up.descendants()
    up.process.kill()
    eventually(lambda: not alive(everything), timeout=20)


def test_a_start_that_cannot_work_ends_in_one_line(cold):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        configure(cold, "codex", listen=f"127.0.0.1:{busy.getsockname()[1]}")
        assert "Address already in use" in cold.error("up")
    assert cold.services() == {}
    configure(cold, extra="enabeld = true\n")
    assert "unknown key `enabeld`" in cold.error("up")
    assert "unknown key `enabeld`" in cold.error("run", "hello")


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
