"""Carries Codex's model calls to their routes.

Left to itself, Codex drops the provider's words from a 429 or a 500, retries a 401 but not a 429,
takes no output limit, and says nothing while a tool call is being written. So a routed thread calls
this relay on loopback, with a token of its own in place of the key. A good reply passes byte for
byte. An error is restated, in one of the two forms that Codex quotes in full: one that it retries,
and one that it does not.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

import aiohttp
from aiohttp import web

from engine_codex.drafts import DraftReader
from engine_codex.errors import restated
from omniloop import v1
from omniloop.failures import classify, failed
from omniloop.kit.native import Json
from omniloop.kit.redaction import Redactor
from omniloop.limits import KIB, MAX_NATIVE_LINE_BYTES

_RETRIED, _FINAL = 503, 400
_MAX_ERROR_BYTES = 64 * KIB
_CONNECT_SECONDS = 30
_NOT_FORWARDED = {
    *("host", "connection", "keep-alive", "transfer-encoding", "authorization"),
    *("content-length", "content-encoding", "accept-encoding"),
}

OnDrafts = Callable[[str, list[Json]], None]
"""Takes a thread's id, and what a `DraftReader` has found in a reply to that thread."""


class Caller(NamedTuple):
    """A session. A thread's model call waits for `before_call`, which takes the thread's id."""

    route: v1.Route
    before_call: Callable[[str], Awaitable[None]]
    on_drafts: OnDrafts


class Relay:
    """One HTTP server for all sessions."""

    def __init__(self) -> None:
        self.url = ""
        self._admitted: dict[str, Caller] = {}
        app = web.Application(client_max_size=MAX_NATIVE_LINE_BYTES)
        app.router.add_post("/responses", self._forward)
        # When Codex hangs up, so do we, and the provider stops generating.
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        )

    async def start(self) -> None:
        """Listens on a free port, and sets `url`."""
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def close(self) -> None:
        """Stops listening."""
        await self._runner.cleanup()
        await self._client.close()

    def admit(self, token: str, caller: Caller) -> None:
        """Sends the calls that bear `token` to the caller's route."""
        self._admitted[token] = caller

    def revoke(self, token: str) -> None:
        """Refuses the token from now on."""
        self._admitted.pop(token, None)

    async def _forward(self, request: web.Request) -> web.StreamResponse:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self._admitted:
            raise web.HTTPUnauthorized
        route, before_call, on_drafts = self._admitted[token]
        body = await request.read()
        await before_call(request.headers.get("thread-id", ""))
        if token not in self._admitted:  # The session was closed while the call was held.
            raise web.HTTPUnauthorized
        if route.max_output_tokens:
            body = b'%b,"max_output_tokens":%d}' % (body[:-1], route.max_output_tokens)
        headers = _forwarded(request.headers) | {"authorization": f"Bearer {route.api_key}"}
        headers |= {name.lower(): value for name, value in route.headers.items()}
        base, mark, query = route.base_url.partition("?")
        url = f"{base.rstrip('/')}/responses{mark}{query}"
        try:
            async with self._client.post(
                url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                if reply.status == web.HTTPOk.status_code:
                    return await _stream(reply, request, on_drafts)
                words = (await _head_of(reply)).decode(errors="replace")
                # Some providers quote the key, and Codex keeps errors in a log of its own.
                redactor = Redactor()
                redactor.learn_route(route)
                words = redactor.clean(words)
                return _error(reply.status, words, reply.headers.get("Retry-After"))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            return _error(None, str(error) or type(error).__name__)


async def _stream(
    reply: aiohttp.ClientResponse, request: web.Request, on_drafts: OnDrafts
) -> web.StreamResponse:
    response = web.StreamResponse(headers=_forwarded(reply.headers))
    reader = DraftReader()
    try:
        await response.prepare(request)
        async for data in reply.content.iter_any():
            if records := reader.feed(data):
                on_drafts(request.headers.get("thread-id", ""), records)
            await response.write(data)
    except (aiohttp.ClientError, ConnectionError):
        pass  # The stream just ends, and Codex sees that it is incomplete.
    return response


async def _head_of(reply: aiohttp.ClientResponse) -> bytes:
    try:
        return await reply.content.readexactly(_MAX_ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _error(status: int | None, body: str, retry_after: str | None = None) -> web.Response:
    retryable = failed(classify(status, body), "").failure.retryable
    return web.json_response(
        {"error": {"message": restated(status, body)}},
        status=_RETRIED if retryable else _FINAL,
        headers={"Retry-After": retry_after} if retry_after else None,
    )


def _forwarded(headers: Mapping[str, str]) -> dict[str, str]:
    lowered = ((name.lower(), value) for name, value in headers.items())
    return {name: value for name, value in lowered if name not in _NOT_FORWARDED}
