"""Gives a program a client with no `omniloop up`, as the command line has one."""

import asyncio
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from omniloop.client import AsyncClient, Client
from omniloop.config import load_config
from omniloop.errors import OmniloopError
from omniloop.home import find_home
from omniloop.home.discovery import ROUTER, announcements
from omniloop.service.tasks import to_the_end
from omniloop.supervisor import requests
from omniloop.supervisor.locks import Lock
from omniloop.supervisor.on_demand import router_running
from omniloop.supervisor.process import local_engines


class local:  # noqa: N801
    """Gives a `Client` in a `with` block, or an `AsyncClient` in an `async with` block.

    It uses the router that runs on the home. If there is none, it starts one with `engines`, or
    with all of them, for as long as the block runs. The client has `safe_defaults`.
    """

    def __init__(self, *engines: str, home: str | os.PathLike[str] | None = None) -> None:
        self._engines = engines
        self._home = Path(home or find_home()).absolute()
        self._stack = ExitStack()

    def __enter__(self) -> Client:
        with ExitStack() as stack:
            client = stack.enter_context(Client(**self._start(stack)))
            self._stack = stack.pop_all()
        return client

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    async def __aenter__(self) -> AsyncClient:
        try:
            self._client = AsyncClient(**await to_the_end(self._start, self._stack))
        except BaseException:
            await asyncio.to_thread(self._stack.close)
            raise
        return self._client

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._client.close()
        finally:
            await to_the_end(self._stack.close)

    def _start(self, stack: ExitStack) -> dict[str, Any]:
        """Returns the arguments for a client."""
        home = self._home
        engines = self._engines or [*local_engines(load_config(home))]
        stack.enter_context(router_running(home, engines, _ignore))
        for engine in engines if Lock.SERVICES.is_held(home) else ():
            # One that nobody has named says why it is missing when a session asks for it.
            with suppress(*() if self._engines else (OmniloopError,)):
                requests.send(home, "start", _ignore, engine)
        address = None
        if os.environ.get("OMNILOOP_ADDRESS"):
            address = next((it.address for it in announcements(home) if it.service == ROUTER), None)
        return {"address": address, "home": home, "safe_defaults": True}


def _ignore(step: str) -> None:
    pass
