"""Provides services to the commands that find nothing running.

The first such command starts a supervisor, those that overlap with it share that one, and the last
to leave stops it. It is a process apart, so that no command's turn depends on another command.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from omniloop.errors import OmniloopError
from omniloop.home.discovery import ROUTER, announcements, installed_engines
from omniloop.home.locks import wait_for_lock
from omniloop.supervisor.locks import Lock, take

if TYPE_CHECKING:
    from subprocess import Popen

    from omniloop.supervisor.requests import Progress

LEFTOVER_SECONDS = 5
"""The services of a supervisor that was killed may take this long to go."""

_POLL_SECONDS = 0.02
_START_SECONDS = 150


@contextmanager
def router_running(
    home: Path, engines: Sequence[str] | None, progress: "Progress"
) -> Iterator[None]:
    """Makes sure that a router serves on the home while the block runs.

    If it has to start the router, it also starts `engines`, or all of them if that is None.
    """
    with Lock.USERS.open(home) as users:
        wait_for_lock(users, shared=True)
        try:
            if ROUTER not in _services(home):
                _wait_for_router(home, engines, progress)
            yield
        finally:
            if Lock.ON_DEMAND.is_held(home) and take(users, attempts=1):
                _stop_supervisor(home, progress)


def log_path(home: Path) -> Path:
    """Returns the file to which the on-demand supervisor and its services log."""
    return home / "on-demand.log"


def _services(home: Path) -> list[str]:
    return [announcement.service for announcement in announcements(home)]


def _wait_for_router(home: Path, engines: Sequence[str] | None, progress: "Progress") -> None:
    progress("Waiting for `omniloop up`" if Lock.UP.is_held(home) else "Starting the router")
    began_at = time.monotonic()
    started: Popen[str] | None = None
    while ROUTER not in (running := _services(home)):
        waited = time.monotonic() - began_at
        if started and started.poll():
            words = started.communicate()[0].strip().rpartition("\n")[2]
            raise OmniloopError(words or f"The router did not start. See {log_path(home)}.")
        is_starting = started and started.returncode is None
        if is_starting or Lock.UP.is_held(home) or Lock.ON_DEMAND.is_held(home):
            if waited > _START_SECONDS:
                raise OmniloopError(f"The router did not start in {_START_SECONDS} s.")
        elif not running:
            started = _start_supervisor(home, engines)
        elif waited > LEFTOVER_SECONDS:
            # Someone else runs this home, and a router of ours would lock theirs out.
            raise OmniloopError(
                f"No router runs on {home}, though other services do ({', '.join(running)}). "
                "Start one with `omniloop-router`."
            )
        time.sleep(_POLL_SECONDS)


def _start_supervisor(home: Path, engines: Sequence[str] | None) -> "Popen[str]":
    import subprocess

    from omniloop.supervisor.process import module_command

    names = installed_engines() if engines is None else engines
    return subprocess.Popen(
        [*module_command("omniloop.supervisor"), *names],
        # These services rarely live to see the session that a spare would be for.
        env={**os.environ, "OMNILOOP_HOME": str(home), "OMNILOOP_NO_SPARES": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )


def _stop_supervisor(home: Path, progress: "Progress") -> None:
    from omniloop.supervisor import requests

    progress("Stopping the services")
    with suppress(OmniloopError):  # It has stopped by itself, or will when we are gone.
        requests.send(home, "stop", progress)
        with Lock.ON_DEMAND.open(home) as role:
            wait_for_lock(role, shared=True)
