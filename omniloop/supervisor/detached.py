"""Runs `omniloop up` in the background, and finds the process of any `up` again."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from omniloop.errors import OmniloopError
from omniloop.supervisor.locks import Lock, control_folder

_DETACHED = "OMNILOOP_DETACHED"
_READY = "ready "


def log_path(home: Path) -> Path:
    """Returns the file to which a detached `up` and its services log."""
    return home / "up.log"


def start(home: Path, listen: str | None) -> str:
    """Starts `up` apart from the terminal, waits until it serves, and returns its address."""
    from omniloop.supervisor.process import module_command

    command = [*module_command("omniloop.cli"), "up", *(["--listen", listen] if listen else [])]
    process = subprocess.Popen(
        command,
        env={**os.environ, "OMNILOOP_HOME": str(home.absolute()), _DETACHED: "1"},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    assert process.stdout
    line = ""
    try:
        with process.stdout as lines:
            for line in lines:
                if line.startswith(_READY):
                    return line.removeprefix(_READY).strip()
    except BaseException:
        process.terminate()
        raise
    process.wait()
    words = line.removeprefix("Error: ").strip()
    raise OmniloopError(words or f"It did not start. See {log_path(home)}.")


@contextmanager
def reporting(home: Path) -> Iterator[Callable[[str], None]]:
    """In a detached `up`, sends the output to the log. Gives what to call once it serves."""
    if not os.environ.pop(_DETACHED, ""):
        yield lambda _: None
        return
    from omniloop.supervisor.logs import stderr_in_file

    with open(os.dup(sys.stdout.fileno()), "wb", buffering=0) as starter:  # noqa: PTH123

        def tell(words: str) -> None:
            with suppress(OSError):
                starter.write(os.fsencode(f"{words}\n"))

        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        with stderr_in_file(log_path(home)):
            try:
                yield lambda address: tell(_READY + address)
            except OmniloopError as error:
                tell(" ".join(str(error).split()))
                raise


def note_pid(role: IO[bytes]) -> None:
    """Writes this process's id into the lock file that it holds."""
    with suppress(OSError):  # A full disk is no reason not to start.
        role.truncate(0)
        os.write(role.fileno(), b"%d" % os.getpid())


def pid_of_up(home: Path) -> int | None:
    """Returns the process of `omniloop up`, if one runs on the home."""
    import psutil

    if not Lock.UP.is_held(home):
        return None
    path = (control_folder(home) / f"{Lock.UP}.lock").resolve()
    with suppress(ValueError, psutil.Error):
        # In a container, or after an older release, the number may be another program's.
        process = psutil.Process(int(path.read_bytes()))
        if any(file.path == str(path) for file in process.open_files()):
            return process.pid
    raise OmniloopError("`omniloop up` is running, but not as a process that this user can see.")
