"""The scripted model is a server on loopback that says what a test tells it to."""

import asyncio
import json
import logging
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Self

from aiohttp import web

from omniloop.errors import OmniloopError
from omniloop.testing.answer import prepare
from omniloop.testing.delivery import refusal, send_stream, send_whole
from omniloop.testing.latch import Latch
from omniloop.testing.reply import DEFAULT_USAGE, Fail, Reply
from omniloop.testing.request import Request
from omniloop.testing.script import DEFAULT_ANSWER, Script, ScriptedReply, find_script
from omniloop.testing.wire import WIRES
from omniloop.testing.wire.base import Wire

MAX_REQUEST_BYTES = 64 * 1024 * 1024
_SIDE_ANSWER = "Scripted session"
_SHUTDOWN_SECONDS = 0.05  # then replies still held at a gate are dropped

_log = logging.getLogger(__name__)


class ScriptedModel:
    """It serves inside a `with` block. It has its own thread, so async tests can use it too."""

    url: str

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forgets every script and every request."""
        self.requests: list[Request] = []
        self._scripts: dict[str, Script] = {}
        self._otherwise: Callable[[Request], Reply] = lambda request: Reply(DEFAULT_ANSWER)

    def __enter__(self) -> Self:
        # Listening starts here, so a client can connect before the thread is up.
        listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._stop = Latch("the scripted model to stop")
        self._thread = threading.Thread(
            target=asyncio.run, args=(self._serve(listener),), name="scripted-model", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()

    def base_url(self, api: str) -> str:
        """Returns the base URL in the form that the API's official SDK takes."""
        suffixes = {wire.api: wire.base_path for wire in WIRES}
        if api not in suffixes:
            raise OmniloopError(f"unknown API {api!r}: choose from {', '.join(suffixes)}")
        return self.url + suffixes[api]

    def on(self, phrase: str, *replies: ScriptedReply) -> Script:
        """Sets the replies for conversations in which the user last said `phrase`."""
        script = self._scripts[phrase] = Script(phrase, replies)
        return script

    def otherwise(self, reply: Callable[[Request], Reply]) -> None:
        """Sets the reply for conversations that match no phrase."""
        self._otherwise = reply

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        for wire in WIRES:
            for path in wire.paths:
                app.router.add_post("/{gateway:(?:.*/)?}" + path, partial(self._handle, wire))
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
            await self._stop.wait_async(None)
        finally:
            await runner.cleanup()

    async def _handle(self, wire: Wire, http: web.Request) -> web.StreamResponse:
        try:
            request = await _read(wire, http)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            return refusal(wire, Fail(400, f"Not a valid {wire.api} request: {error!r}"))
        self.requests.append(request)
        if request.counts_tokens:
            return web.json_response({"input_tokens": DEFAULT_USAGE.input})
        try:
            return await self._reply(wire, http, request)
        except (asyncio.CancelledError, ConnectionError):
            if not self._stop.is_set:
                request.hang_up.set()
            raise asyncio.CancelledError from None  # aiohttp would log a ConnectionError

    async def _reply(self, wire: Wire, http: web.Request, request: Request) -> web.StreamResponse:
        script = None
        reply: Reply | Fail
        try:
            if request.is_side_request:
                reply = Reply(_SIDE_ANSWER)
            elif found := find_script(list(self._scripts.values()), request):
                script, request.step = found
                reply = script.next_reply(request)
            else:
                reply = self._otherwise(request)
            if isinstance(reply, Fail):
                return refusal(wire, reply)
            answer = prepare(reply, request)
        except Exception as error:  # a test's own code ran; 400, because engines retry a 500
            _log.exception("The script failed")
            return refusal(wire, Fail(400, f"The script failed: {error!r}"))

        def bill() -> None:
            if script:
                script.billed += answer.usage

        if wire.streams(request):
            return await send_stream(http, wire, answer, bill, reply.delay)
        return await send_whole(http, wire, answer, bill)


async def _read(wire: Wire, http: web.Request) -> Request:
    body = json.loads(await http.read())
    model = http.match_info.get("model") or body["model"]
    return Request(wire.api, http.path, model, http.headers, body, wire.read(body))
