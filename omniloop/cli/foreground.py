"""Runs the supervisor for `omniloop up`, and tells a person how it is doing."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from omniloop import v1
from omniloop.cli.output import name_busy
from omniloop.cli.screen import Screen
from omniloop.config import split_address
from omniloop.errors import OmniloopError
from omniloop.service.logs import configure_logs
from omniloop.supervisor.system import Supervisor


def serve(
    screen: Screen,
    home: Path,
    listen: str | None,
    on_serving: Callable[[str], None] = lambda _: None,
) -> None:
    """Runs the services, and returns once every one of them has stopped."""
    try:
        if listen is not None:
            split_address(listen)
    except ValueError as error:
        raise OmniloopError(f"--listen: {error}.") from None
    configure_logs("supervisor")
    asyncio.run(_serve(screen, Supervisor(home, listen), on_serving))


async def _serve(screen: Screen, supervisor: Supervisor, on_serving: Callable[[str], None]) -> None:
    def on_ready(address: str) -> None:
        with suppress(OSError):  # Whether anyone reads this is no reason to stop serving.
            screen.out((f"omniloop is serving at {address}.", "good"), " Ctrl-C stops it.")
        on_serving(address)

    async def tell_of_stopping() -> None:
        await supervisor.stopping.wait()
        with suppress(OSError):
            screen.note(("Stopping once the running turns end. Ctrl-C again stops now.", "warning"))

    def on_busy(sessions: Sequence[v1.Session]) -> None:
        with suppress(OSError):
            name_busy(screen, sessions)

    supervisor.on_busy = on_busy
    telling = asyncio.create_task(tell_of_stopping())
    try:
        await supervisor.run(on_ready)
    finally:
        telling.cancel()
