"""Defines the commands that run the system."""

import os
import time
from pathlib import Path

import click

from omniloop.cli.screen import Screen
from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.home.discovery import ROUTER, announcements
from omniloop.home.locks import wait_for_lock
from omniloop.supervisor import detached, requests
from omniloop.supervisor.locks import Lock, take
from omniloop.supervisor.on_demand import LEFTOVER_SECONDS

_POLL_SECONDS = 0.1


@click.command()
@click.option(
    "--listen", metavar="HOST:PORT", help="Where the router serves. Default: the config's."
)
@click.option("-d", "--detach", is_flag=True, help="Run in the background, and log to a file.")
def up(listen: str | None, detach: bool) -> None:
    """Run the router and the local engines, and restart any that dies.

    Ctrl-C or SIGTERM lets running turns finish, and then stops. A second one stops at once.
    """
    home = find_home()
    if detach:
        with Screen() as screen:
            screen.activity("Starting the services")
            address = detached.start(home, listen)
            screen.out((f"omniloop is serving at {address}.", "good"), " `omniloop down` stops it.")
        return
    with Screen() as screen, Lock.UP.open(home) as role, Lock.SERVICES.open(home) as services:
        if not take(role):
            raise OmniloopError(f"`omniloop up` is already running on {home}.")
        detached.note_pid(role)
        if not take(services):
            screen.step("Waiting for the commands that started their own services to finish")
            wait_for_lock(services)
        _require_no_router(home)
        screen.activity("")
        # Only now: the locks come before slow imports, so that `up & run` shares our services.
        from omniloop.cli.foreground import serve

        with detached.reporting(home) as on_serving:
            serve(screen, home, listen, on_serving)


@click.command()
@click.option(
    "--from",
    "environment",
    metavar="ENV",
    help="Take the engine from this virtual environment, or this Python.",
)
@click.argument("engine")
def restart(engine: str, environment: str | None) -> None:
    """Replace one engine of `omniloop up`, without failing a turn.

    New turns go to the new process while the old one finishes its own. If the new one does not
    work, the old one stays.
    """
    python = "" if environment is None else _interpreter(environment)
    home = find_home()
    if not Lock.UP.is_held(home) or Lock.ON_DEMAND.is_held(home):
        raise OmniloopError(
            f"`omniloop up` is not running on {home}, so there is nothing to restart."
        )
    with Screen() as screen:
        result = requests.send(home, "restart", screen.step, engine.strip(), python)
        screen.activity("")
        screen.out(result)


def _require_no_router(home: Path) -> None:
    deadline = time.monotonic() + LEFTOVER_SECONDS
    while routers := [found for found in announcements(home) if found.service == ROUTER]:
        if time.monotonic() > deadline:
            raise OmniloopError(
                f"A router is already running on {home}, as process {routers[0].pid}."
            )
        time.sleep(_POLL_SECONDS)


def _interpreter(environment: str) -> str:
    # Not resolved: a virtual environment's Python is a link to one that lacks its packages.
    path = Path(environment).absolute()
    python = path / "bin" / "python" if path.is_dir() else path
    if not (python.is_file() and os.access(python, os.X_OK)):
        raise OmniloopError(f"{environment} is neither a virtual environment nor a Python.")
    return str(python)
