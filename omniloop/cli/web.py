"""Runs the console in the foreground, until a signal stops it."""

import asyncio
import signal
import socket
from collections.abc import Callable
from pathlib import Path

from omniloop.cli.screen import Screen
from omniloop.client import AsyncClient
from omniloop.console import serving


def serve_console(
    screen: Screen,
    listener: socket.socket,
    connect: Callable[..., AsyncClient],
    workspace: Path,
    *,
    is_demo: bool = False,
    owns_router: bool = True,
) -> None:
    """Prints the link, and returns on Ctrl-C or SIGTERM."""

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(
            listener, connect, workspace, is_demo=is_demo, owns_router=owns_router
        ) as link:
            screen.out(("The console is serving.", "good"), " Ctrl-C stops it. Open this link:")
            screen.out((link, "accent"))
            await stop.wait()

    asyncio.run(serve())
