"""A command behaves in a sandbox as it does outside, and ends when it should."""

import asyncio
import os
import signal
import sys

import pytest

from omniloop import v1
from omniloop.failures import Code
from omniloop.install import programs
from omniloop.kit import sandbox
from omniloop.kit.confinement.machine import Machine
from omniloop.kit.confinement.policy import Policy
from omniloop.kit.confinement.process import SandboxProcess
from omniloop.kit.driver import EngineError
from omniloop.kit.tool_sandbox import SandboxOptions
from omniloop.permissions import Rule, read_network
from omniloop.vocabulary import Sandbox
from tests.driver_harness import write
from tests.support import names_in

PYTHON = f"{sys.executable} -S -c"
CAP_DAC_OVERRIDE = 1 << 1
DETACHED = "setsid sleep {} >/dev/null 2>&1 &"
SLEEPING = "sleep 0.01; cat /proc/*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -x '60[0-9]' | sort"
PROGRAMS = {
    "multiprocessing": "from multiprocessing import *; print(Manager().list(Pool().map(abs,[7])))",
    "pseudo-terminal": "import os; ours, theirs = os.openpty(); print([7 * os.isatty(theirs)])",
    "own socket": "import socket as s; a = s.create_server('s', family=1); b = s.socket(1);"
    "b.connect('s'); b.send(b'7'); print([int(a.accept()[0].recv(1))])",
}


@pytest.mark.parametrize("name", PROGRAMS)
async def test_ordinary_programs_work(desk, name):
    box = await desk.open(Sandbox.READ_ONLY)
    assert await box.output(f'cd $TMPDIR; {PYTHON} "{PROGRAMS[name]}"') == "[7]\n"


async def test_streams_signals_and_the_status_pass_through(desk):
    box = await desk.open()
    command = await box.start("trap 'exit 9' INT; read word; echo got $word; read more")

    command.stdin.write(b"it\n")
    assert await command.stdout.readline() == b"got it\n"
    command.send_signal(signal.SIGINT)

    assert await command.wait() == 9
    assert (await box.run("kill -TERM $$")).status == 143


async def test_a_cancel_ends_what_its_turn_left_running_and_no_more(desk):
    box = await desk.open()
    await box.output(DETACHED.format(601))
    box.sandbox.shell.end_turn()
    await box.output(DETACHED.format(602))
    running = await box.start(f"{DETACHED.format(603)} echo started; wait")
    await running.stdout.readline()
    while (await box.output(SLEEPING)).split() != ["601", "602", "603"]:
        pass

    await box.sandbox.shell.kill_left_by_turn()
    running.kill()

    await running.communicate()
    async with asyncio.timeout(30):
        while await box.output(SLEEPING) != "601\n":
            pass
    assert box.sandbox.shell.is_busy


async def test_a_command_that_kills_all_it_sees_leaves_a_sandbox_for_the_next(desk):
    box = await desk.open()
    await box.run("kill -KILL -1")
    assert await box.output("echo fine") == "fine\n"


async def test_even_root_cannot_change_the_mounts_or_the_kernels_settings(desk):
    box = await desk.open()
    held = await box.output("awk '/CapEff/ {print $2}' /proc/self/status")
    assert not int(held, 16) & ~CAP_DAC_OVERRIDE
    assert (await box.run("[ -w /proc/sys/kernel/core_pattern ]")).status


async def test_caches_last_with_the_session_and_variables_arrive(desk):
    os.environ |= {"JAVA_HOME": "/jdk", "PIP_INDEX_URL": "http://a:b@localhost", "OTHER": "x"}
    box = await desk.open(spec={"env": {"OWN": "a 'b"}})
    script = 'echo kept > $XDG_CACHE_HOME/file; echo "$JAVA_HOME,$PIP_INDEX_URL,$OTHER,$OWN"'
    assert await box.output(script) == "/jdk,,,a 'b\n"

    await desk.close()

    again = await desk.open(spec={"folder": box.spec.folder})
    assert await again.output("cat $XDG_CACHE_HOME/file") == "kept\n"
    assert names_in(desk.home) == [".gitconfig"]


async def test_a_kernel_with_no_supervisor_gives_no_unix_socket_and_a_warning(desk, monkeypatch):
    start = SandboxProcess.start
    monkeypatch.setattr(
        SandboxProcess, "start", lambda self, words: start(self, words, may_supervise=False)
    )
    await Machine(SandboxOptions(), []).describe(description := v1.EngineDescription())
    box = await desk.open()

    assert "cannot use Unix sockets" in description.warnings[0].message
    assert "PermissionError" in (await box.run(f'{PYTHON} "{PROGRAMS["own socket"]}"')).output


@pytest.fixture
def broken_bubblewrap(tmp_path, monkeypatch):
    program = write(tmp_path / "bwrap", "#!/bin/sh\necho No namespaces here >&2; exit 1")
    program.chmod(0o755)
    monkeypatch.setattr(programs, "find", lambda _: program)
    monkeypatch.setattr(sandbox, "CONTAINER_SIGNS", ())
    return program


async def test_the_warning_and_the_refusal_have_the_fix_for_this_machine(
    broken_bubblewrap, tmp_path, monkeypatch
):
    monkeypatch.setattr(sandbox, "APPARMOR_SWITCH", write(tmp_path / "switch", "1\n"))
    for signs, fix in (((), f'"{broken_bubblewrap}" flags'), ([tmp_path], "seccomp=unconfined")):
        monkeypatch.setattr(sandbox, "CONTAINER_SIGNS", signs)
        machine, description = Machine(SandboxOptions(), []), v1.EngineDescription()

        await machine.describe(description)

        with pytest.raises(EngineError, match="No namespaces here") as refusal:
            machine.check(Policy())
        assert refusal.value.code is Code.SANDBOX_UNAVAILABLE
        assert (fix in description.warnings[0].fix, fix in str(refusal.value)) == (True, True)
        assert (description.sandbox_backend, description.enforces_limits) == ("", False)


@pytest.mark.usefixtures("broken_bubblewrap")
async def test_landlock_refuses_what_it_cannot_enforce():
    machine = Machine(SandboxOptions(confines_agent=True), [])
    await machine.describe(v1.EngineDescription())
    machine.check(Policy(read_network("all")))

    limits = [Policy(read_network(it)) for it in ("none", "pypi")]
    for policy in (*limits, Policy(hide_credentials=True), Policy(deny=(Rule("command", "a"),))):
        with pytest.raises(EngineError, match="is landlock, and only bubblewrap gives"):
            machine.check(policy)
