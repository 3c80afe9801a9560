"""Runs the console in the foreground, until a signal stops it."""

import asyncio
import signal
import socket

from omniloop.cli.screen import Screen
from omniloop.client.endpoint import Endpoint
from omniloop.console import Setting, serving


def serve_console(
    screen: Screen, listener: socket.socket, endpoint: Endpoint, setting: Setting
) -> None:
    """Prints the link, and returns on Ctrl-C or SIGTERM."""

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving(listener, endpoint, setting) as link:
            screen.out(("The console is serving.", "good"), " Ctrl-C stops it. Open this link:")
            screen.out((link, "accent"))
            await stop.wait()

    asyncio.run(serve())
