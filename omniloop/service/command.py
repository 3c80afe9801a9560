"""Parses a service's command line, and runs the service until it is told to stop."""

import asyncio
import gc
import os
import resource
import signal
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from omniloop.config import split_address
from omniloop.errors import OmniloopError
from omniloop.home import find_home, make_folder
from omniloop.service.interrupts import exit_on_interrupt
from omniloop.service.logs import configure_logs
from omniloop.service.telemetry import exporting

_OPEN_FILES = 10_240  # It is the most that every release of macOS allows.


@dataclass
class Launch:
    """A service is given this when it starts."""

    home: Path
    listen: str | None
    """If this is set, it overrides the config's `listen`."""
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    """The first SIGTERM or SIGINT sets this. The service then finishes the work in hand."""
    hurry: asyncio.Event = field(default_factory=asyncio.Event)
    """The second sets this. The service then drops that work."""


def run_service(
    name: str,
    summary: str,
    run: Callable[[Launch], Coroutine[Any, Any, None]],
    new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> None:
    """Parses the arguments and runs the service. An `OmniloopError` ends it with one line."""
    exit_on_interrupt()  # Until the loop handles the signal.

    @click.command(help=f"{summary}\n\nState and omniloop.toml are under $OMNILOOP_HOME.")
    @click.option("--listen", metavar="HOST:PORT", callback=_check_address, help="Where to serve.")
    @click.option(
        "--lifeline",
        type=int,
        metavar="FD",
        help="Stop at once when this inherited pipe closes. For supervisors.",
    )
    @click.version_option(package_name="omniloop")
    def command(listen: str | None, lifeline: int | None) -> None:
        try:
            configure_logs(name)
            allow_enough_open_files()
            launch = Launch(make_folder(find_home()), listen)
            with exporting(name), asyncio.Runner(loop_factory=new_loop) as runner:
                gc.freeze()  # Or each full collection would walk all that was imported.
                runner.run(_run_until_stopped(run, launch, lifeline))
        except OmniloopError as error:
            raise click.ClickException(str(error)) from error

    command()


def allow_enough_open_files() -> None:
    """macOS starts a process with a limit of 256, which a few dozen sessions use up."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _check_address(_context: object, _option: object, address: str | None) -> str | None:
    try:
        if address is not None:
            split_address(address)
    except ValueError as error:
        raise click.ClickException(f"--listen: {error}.") from None
    return address


async def _run_until_stopped(
    run: Callable[[Launch], Coroutine[Any, Any, None]], launch: Launch, lifeline: int | None
) -> None:
    def on_signal() -> None:
        (launch.hurry if launch.stop.is_set() else launch.stop).set()

    def on_orphaned(pipe: int) -> None:
        loop.remove_reader(pipe)
        launch.stop.set()
        launch.hurry.set()

    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_signal)
    if lifeline is not None:
        os.set_inheritable(lifeline, False)
        loop.add_reader(lifeline, on_orphaned, lifeline)
    await run(launch)
