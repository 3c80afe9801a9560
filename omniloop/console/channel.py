"""Serves one tab's WebSocket, which carries all of its calls and streams.

Browsers allow six HTTP connections to an origin, across all tabs. WebSockets are not counted.
"""

import asyncio
import logging
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from omniloop.client import CallError, OmniloopError
from omniloop.console.calls import Calls, Json, to_json
from omniloop.service.status import Reason

MAX_OPEN_CALLS = 200
_MAX_UNSENT = 256  # Then a slow page holds up its own streams, which the router reads from disk.

_log = logging.getLogger(__name__)
_encode = msgspec.json.Encoder(enc_hook=to_json).encode


class PageRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Starts a call or a stream. With no `name`, it stops the one that has this `id`."""

    id: int
    name: str = ""
    arguments: Json = {}


class Channel:
    """Sends lists of replies. Each has its request's `id`, and a `value` or an `error`."""

    def __init__(self, socket: web.WebSocketResponse, calls: Calls) -> None:
        self._socket = socket
        self._calls = calls
        self._open: dict[int, asyncio.Task[None]] = {}
        self._unsent: asyncio.Queue[Json] = asyncio.Queue(_MAX_UNSENT)

    async def run(self) -> None:
        """Serves the page until the socket closes. Closing it affects no turn."""
        sending = asyncio.create_task(self._send_all())
        try:
            async for frame in self._socket:
                if frame.type == WSMsgType.TEXT:
                    self._take(msgspec.json.decode(frame.data, type=PageRequest))
        except (msgspec.DecodeError, RecursionError, OmniloopError) as error:
            reason = str(error).encode("ascii", "replace")[:120]
            await self._socket.close(code=WSCloseCode.POLICY_VIOLATION, message=reason)
        finally:
            for task in (sending, *self._open.values()):
                task.cancel()

    def _take(self, request: PageRequest) -> None:
        if earlier := self._open.pop(request.id, None):
            earlier.cancel()
        if request.name:
            if len(self._open) >= MAX_OPEN_CALLS:
                raise OmniloopError(f"A page may have {MAX_OPEN_CALLS} calls open at once.")
            self._open[request.id] = asyncio.create_task(self._answer(request))

    async def _answer(self, request: PageRequest) -> None:
        try:
            await self._carry_out(request)
        except Exception as error:
            await self._unsent.put({"id": request.id, "error": describe(error)})
        del self._open[request.id]

    async def _carry_out(self, request: PageRequest) -> None:
        if stream := self._calls.streams.get(request.name):
            async with aclosing(stream(**request.arguments)) as values:
                async for value in values:
                    await self._unsent.put({"id": request.id, "value": value})
        elif call := self._calls.once.get(request.name):
            await self._unsent.put({"id": request.id, "value": await call(**request.arguments)})
        else:
            raise CallError(Reason.NOT_SUPPORTED, f"There is no call {request.name[:100]!r}.")

    async def _send_all(self) -> None:
        with suppress(ConnectionError):
            while replies := [await self._unsent.get()]:
                replies.extend(self._unsent.get_nowait() for _ in range(self._unsent.qsize()))
                await self._socket.send_frame(_encode(replies), WSMsgType.TEXT)


def describe(error: Exception) -> dict[str, Any]:
    """Converts an error to the form that the page takes."""
    if isinstance(error, OmniloopError):
        return {"reason": getattr(error, "reason", ""), "message": str(error)}
    if isinstance(error, TypeError | ValueError):
        return {"reason": Reason.INVALID_FIELD, "message": str(error)}
    _log.error("A call from the page failed", exc_info=error)
    return {"reason": Reason.INTERNAL, "message": "The console failed, and has printed why."}
