"""Serves the console's page, its images and its WebSocket over HTTP."""

import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from aiohttp import WSCloseCode, web

from omniloop.client import AsyncClient, OmniloopError
from omniloop.console.calls import Calls, to_json
from omniloop.console.channel import Channel, describe
from omniloop.console.guard import Guard, add_headers
from omniloop.content.attachments import describe_image
from omniloop.limits import MAX_ATTACHMENT_BYTES, MIB
from omniloop.service.port_marks import PortMark

DEFAULT_PORT = 7421
_LOOPBACK = "127.0.0.1"
_STATIC = Path(__file__).with_name("static")
_MAX_FRAME_BYTES = 8 * MIB  # The largest prompt, with every character escaped.
_SHUTDOWN_SECONDS = 1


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
    listener: socket.socket,
    connect: Callable[..., AsyncClient],
    workspace: Path,
    *,
    is_demo: bool = False,
) -> AsyncIterator[str]:
    """Serves while the block runs, and gives the link that lets a browser in."""
    port = listener.getsockname()[1]
    guard = Guard(port)
    # The page holds the cursors and reconnects, whether it loses the router or this server.
    async with connect(reconnect_seconds=0) as client:
        app = web.Application(middlewares=[guard.admit], client_max_size=MAX_ATTACHMENT_BYTES + 1)
        app.on_response_prepare.append(add_headers)
        _Routes(client, Calls(client, workspace, is_demo=is_demo)).add_to(app)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            with closing(PortMark(port)):
                await web.SockSite(runner, listener).start()
                yield f"http://{_LOOPBACK}:{port}/?token={guard.token}"
        finally:
            await runner.cleanup()


class _Routes:
    def __init__(self, client: AsyncClient, calls: Calls) -> None:
        self._client = client
        self._calls = calls
        self._sockets: set[web.WebSocketResponse] = set()

    def add_to(self, app: web.Application) -> None:
        app.router.add_get("/", self._page)
        app.router.add_static("/static", _STATIC)
        app.router.add_get("/channel", self._channel)
        app.router.add_post("/images", self._put_image)
        app.router.add_get("/images/{id}", self._get_image)
        app.on_shutdown.append(self._close_channels)

    async def _page(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def _channel(self, request: web.Request) -> web.StreamResponse:
        websocket = web.WebSocketResponse(
            max_msg_size=_MAX_FRAME_BYTES, compress=False, timeout=_SHUTDOWN_SECONDS
        )
        await websocket.prepare(request)
        self._sockets.add(websocket)
        try:
            await Channel(websocket, self._calls).run()
        finally:
            self._sockets.remove(websocket)
        return websocket

    async def _close_channels(self, app: web.Application) -> None:
        for websocket in list(self._sockets):
            await websocket.close(code=WSCloseCode.GOING_AWAY, drain=False)

    async def _put_image(self, request: web.Request) -> web.StreamResponse:
        try:
            attachment = await self._client.put_attachment(await request.read())
        except OmniloopError as error:
            return web.json_response(describe(error), status=400)
        return web.json_response(to_json(attachment))

    async def _get_image(self, request: web.Request) -> web.StreamResponse:
        try:
            data = await self._client.get_attachment(request.match_info["id"])
        except OmniloopError as error:
            return web.json_response(describe(error), status=404)
        image = describe_image(data)
        return web.Response(
            body=data,
            content_type=image.media_type if image else "application/octet-stream",
            headers={"Cache-Control": "private, max-age=86400, immutable"},
        )
