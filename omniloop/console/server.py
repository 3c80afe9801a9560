"""Serves the console's page, and beside it the HTTP API with the router's token."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from pathlib import Path

import msgspec
from aiohttp import web

from omniloop.client.endpoint import Endpoint
from omniloop.console.guard import Guard, add_headers
from omniloop.errors import OmniloopError
from omniloop.gateway.api import RUNNER_OPTIONS, Api
from omniloop.gateway.upstream import Upstream
from omniloop.service.port_marks import PortMark

DEFAULT_PORT = 7421
_LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")


class Setting(msgspec.Struct, rename="camel"):
    """What the page knows of how the console was started."""

    workspace: str
    is_demo: bool = False
    owns_router: bool = False
    """The router stops with the console, unless another command still uses it."""


def listen(port: int | None) -> socket.socket:
    """Listens on loopback. With no `port` it takes the default one, or any if that is taken."""
    if port is None:
        with suppress(OSError):
            return socket.create_server((_LOOPBACK, DEFAULT_PORT))
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except OSError as error:
        raise OmniloopError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        ) from None


@asynccontextmanager
async def serving(
    listener: socket.socket, endpoint: Endpoint, setting: Setting
) -> AsyncIterator[str]:
    """Serves while the block runs, and gives the link that lets a browser in."""

    async def page(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def describe(request: web.Request) -> web.StreamResponse:
        return web.json_response(msgspec.to_builtins(setting))

    port = listener.getsockname()[1]
    guard, authorization = Guard(port), endpoint.authorization
    app = web.Application(middlewares=[guard.admit])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", page)
    app.router.add_get("/setting.json", describe)
    app.router.add_static("/static", _STATIC)
    async with aclosing(Upstream(endpoint)) as upstream:
        Api(upstream, lambda _: authorization).add_to(app)
        runner = web.AppRunner(app, **RUNNER_OPTIONS)
        await runner.setup()
        try:
            with closing(PortMark(port)):
                await web.SockSite(runner, listener).start()
                yield f"http://{_LOOPBACK}:{port}/?token={guard.token}"
        finally:
            await runner.cleanup()
