"""Defines the commands that look at, and stop, the services of this home."""

import os
import signal
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import click

from omniloop import v1
from omniloop.cli.commands.finding import session_row
from omniloop.cli.exits import Exit
from omniloop.cli.output import name_busy, print_table
from omniloop.cli.screen import Screen
from omniloop.client import Client
from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.home.discovery import ROUTER, announcements
from omniloop.home.locks import wait_for_lock
from omniloop.supervisor import detached, on_demand
from omniloop.supervisor.busy import BUSY_STATES
from omniloop.supervisor.locks import Lock

_POLL_SECONDS = 0.2
# Two signals that arrive together count as one.
_BETWEEN_SIGNALS_SECONDS = 0.2


@click.command()
def status() -> None:
    """Show the running services and the busy sessions.

    It starts nothing, and exits with 1 if no router runs on this home.
    """
    home = find_home()
    services = announcements(home)
    with Screen() as screen:
        if not any(it.service == ROUTER for it in services):
            is_starting = Lock.UP.is_held(home)
            screen.out("omniloop is starting." if is_starting else "omniloop is not running.")
            raise click.exceptions.Exit(Exit.ERROR)
        how = ", until the commands that use it end" if Lock.ON_DEMAND.is_held(home) else ""
        screen.out((f"omniloop is running on {home}{how}.", "good"))
        rows = [[it.service.removeprefix("@"), it.address, str(it.pid)] for it in services]
        print_table(screen, ("service", "address", "process"), rows)
        if busy := _busy_sessions(home):
            screen.out()
            heading = ("session", "engine", "state", "updated", "title")
            print_table(screen, heading, map(session_row, busy), cut=True)


@click.command()
@click.option("--now", is_flag=True, help="Do not wait for the running turns.")
def down(now: bool) -> None:
    """Stop `omniloop up`, once the running turns have ended.

    A turn that waits for a person is stopped.
    """
    home = find_home()
    with Screen() as screen, Lock.UP.open(home) as role:
        if (pid := detached.pid_of_up(home)) is None:
            screen.note("`omniloop up` is not running.")
            return
        if not now:
            name_busy(screen, _busy_sessions(home))
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
            if now:
                time.sleep(_BETWEEN_SIGNALS_SECONDS)
                os.kill(pid, signal.SIGTERM)
        screen.activity("Stopping")
        wait_for_lock(role, shared=True)
        screen.out("omniloop has stopped.")


@click.command()
@click.option(
    "-n", "--lines", type=click.IntRange(0, 10**9), default=100, metavar="N", help="Default: 100."
)
@click.option("-f", "--follow", is_flag=True, help="Stay, and show new lines as they come.")
def logs(lines: int, follow: bool) -> None:
    """Print the last lines of the services' log.

    That is the log of `up --detach`, or of the services that a command has started by itself.
    """
    home = find_home()
    found = [path for path in (detached.log_path(home), on_demand.log_path(home)) if path.exists()]
    if not found:
        raise OmniloopError(
            "There is no log file. In the foreground, `omniloop up` logs to its stderr. "
            "Under systemd, run: journalctl --user -u omniloop"
        )
    path = max(found, key=lambda each: each.stat().st_mtime)
    with Screen() as screen:
        offset = _print_from(screen, path, 0, lines)
        while follow:
            time.sleep(_POLL_SECONDS)
            with suppress(FileNotFoundError):  # A full file is renamed, and a new one begun.
                offset = _print_from(screen, path, offset if offset <= path.stat().st_size else 0)


def _print_from(screen: Screen, path: Path, offset: int, most: int | None = None) -> int:
    """Prints the last whole lines after an offset, and returns where they end."""
    last = deque[bytes](maxlen=most)
    with path.open("rb") as file:
        file.seek(offset)
        for line in (line for line in file if line.endswith(b"\n")):
            last.append(line)
            offset += len(line)
    for line in last:
        screen.out(line.decode(errors="replace").rstrip())
    return offset


def _busy_sessions(home: Path) -> list[v1.Session]:
    for router in (it for it in announcements(home) if it.service == ROUTER):
        with (
            suppress(OmniloopError),
            Client(router.address, home=home, reconnect_seconds=0) as client,
        ):
            return [*client.list_sessions(states=BUSY_STATES, with_archived=True)]
    return []
