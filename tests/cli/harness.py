"""The real `omniloop` command, run to its end, in the background or at a terminal."""

import json
import os
import pty
import re
import subprocess
import sysconfig
import termios
import threading
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
from click.testing import CliRunner
from google.protobuf.json_format import Parse

from omniloop.cli.entry import run_command
from omniloop.home.discovery import announcements
from tests.plugins import logged_errors
from tests.support import eventually
from tests.systems import ENGINES, FAKE_COMMAND

OMNILOOP = Path(sysconfig.get_path("scripts"), "omniloop")
ON_CODEX = ("-e", "codex", "-m", "responses/gpt-5.5")
ON_FAKE = ("-e", "fake", "-m", "completions/gpt-4.1")
TIMEOUT = 90


class Cli:
    """Runs commands in a `LocalSystem`'s environment, whether or not that system is running."""

    def __init__(self, system, cwd):
        self.system = system
        self.cwd = cwd
        self._started = []

    def __call__(self, *args, stdin=b"", status=0, env=None):
        done = self._run([OMNILOOP, *args], stdin, **self._place(env))
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        logged_errors.check_output("omniloop", done.stderr)
        assert done.returncode == status, done.stderr or done.stdout
        return done

    def json(self, kind, *args, **options):
        return parse_lines(kind, self(*args, "--json", **options).stdout)

    def error(self, *args, status=1, **options):
        """The one line of a command that must fail."""
        done = self(*args, status=status, **options)
        assert done.stdout == ""
        assert re.fullmatch(r"Error: .+\n", done.stderr), done.stderr
        return done.stderr

    def start(self, *args, at_terminal=False, stdin=None):
        self._started.append(Running([OMNILOOP, *args], at_terminal, stdin, self._place(None)))
        return self._started[-1]

    def sessions(self):
        """Those of our workspace, newest first."""
        with self.system.client() as client:
            return [session for session in client.list_sessions() if session.cwd == str(self.cwd)]

    def services(self):
        """The pids of each service that runs on the home."""
        pids = {}
        for found in announcements(self.system.home):
            pids.setdefault(found.service, set()).add(found.pid)
        return pids

    def close(self):
        for running in self._started:
            running.process.kill()
            running.process.wait()

    def _place(self, env):
        return {"cwd": self.cwd, "env": {**self.system.env, "TERM": "xterm", **(env or {})}}

    def _run(self, command, stdin, **place):
        options = {"input": stdin, "capture_output": True, "timeout": TIMEOUT}
        return subprocess.run(command, check=False, **options, **place)


class InProcessCli(Cli):
    """Runs a command to its end in the test's own process, which saves starting Python.

    `start` and `as_process` still give a real process, for a test that is about the process.
    """

    @property
    def as_process(self):
        return Cli(self.system, self.cwd)

    def _run(self, command, stdin, cwd, env):
        with (
            chdir(cwd),
            patch.dict(os.environ, env, clear=True),
            CliRunner().isolation(stdin) as (stdout, stderr, _),
        ):
            status = run_command(list(map(str, command[1:])))
            return subprocess.CompletedProcess(
                command, status, stdout.getvalue(), stderr.getvalue()
            )


class Running:
    """At a terminal, all that it writes is in `out`."""

    def __init__(self, command, at_terminal, stdin, place):
        self._output = {"out": bytearray(), "err": bytearray()}
        for output in self._output.values():
            logged_errors.follow(" ".join(map(str, command[1:])), output, self)
        if at_terminal:
            self._keyboard, screen = pty.openpty()
            termios.tcsetwinsize(screen, (50, 100))
            source = screen if stdin is None else subprocess.PIPE
            self.process = subprocess.Popen(
                command, stdin=source, stdout=screen, stderr=screen, **place
            )
            os.close(screen)
            if stdin is not None:
                with self.process.stdin as pipe:
                    pipe.write(stdin)
            sources = {"out": os.fdopen(self._keyboard, "rb")}
        else:
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **pipes, **place)
            sources = {"out": self.process.stdout, "err": self.process.stderr}
        self._readers = [threading.Thread(target=self._read, args=s) for s in sources.items()]
        for reader in self._readers:
            reader.start()

    @property
    def out(self):
        return self._output["out"].decode(errors="replace")

    @property
    def err(self):
        return self._output["err"].decode(errors="replace")

    @property
    def screen(self):
        """What a terminal would be left showing, without its colours."""
        lines = re.sub(r"\x1b\[\d+m", "", self.out).split("\r\n")
        return "\n".join(line.rpartition("\r\x1b[K")[2] for line in lines)

    def logged(self, event):
        entries = [json.loads(line) for line in self.err.split("\n")[:-1] if line.startswith("{")]
        return [entry for entry in entries if entry["event"] == event]

    def expect(self, text):
        def is_written_or_over():
            return text in self.out + self.err or not any(r.is_alive() for r in self._readers)

        eventually(is_written_or_over)
        assert text in self.out + self.err

    @property
    def takes_keys(self):
        """Whether the program reads each key, and not the terminal's own line editor."""
        return not termios.tcgetattr(self._keyboard)[3] & termios.ICANON

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def wait(self, status=0):
        self.process.wait(TIMEOUT)
        for reader in self._readers:
            reader.join(TIMEOUT)
        assert self.process.returncode == status, self.out + self.err
        assert "Traceback" not in self.out + self.err
        return self

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def _read(self, name, source):
        with source, suppress(OSError):  # A terminal ends in an error.
            while data := source.read1():
                self._output[name] += data


def configure(cli, *engines, listen="127.0.0.1:0", extra=""):
    """Writes a config with which a supervisor runs these engines, and no other real one."""
    tables = [f"[engines.{name}]\nenabled = false\n" for name in ENGINES if name not in engines]
    tables += [engine_table(name) for name in engines if name not in ENGINES]
    cli.system.write_config(f'[router]\nlisten = "{listen}"\n{"".join(tables)}{extra}')


def engine_table(name, command=None):
    """The table of an engine that has this command, or else runs the fake engine as `name`."""
    command = command or ["env", f"FAKE_ENGINE_ID={name}", *FAKE_COMMAND]
    return f"[engines.{name}]\ncommand = {json.dumps(command)}\n"


def bring_up(cli, *engines, **options):
    configure(cli, *engines, **options)
    up = cli.start("up")
    up.expect("omniloop is serving at 127.0.0.1:")
    return up


def parse_lines(kind, text):
    return [Parse(line, kind()) for line in text.split("\n")[:-1]]


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))
