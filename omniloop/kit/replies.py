"""Matches a native process's replies to our requests, whatever form its protocol gives them."""

import asyncio
from collections.abc import Callable

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json

REPLY_TIMEOUT_SECONDS = 120


class PendingReplies:
    """The requests that one process has not answered yet.

    The owner chooses each request's id and puts it in the message. It passes each reply to
    `deliver`, and calls `fail_all` when the process has ended.
    """

    def __init__(self, child: Child) -> None:
        self._child = child
        self._callbacks: dict[str | int, Callable[[Json], None]] = {}
        self._awaited: set[asyncio.Future[Json]] = set()

    async def request(
        self,
        request_id: str | int,
        message: Json,
        name: str,
        timeout: float = REPLY_TIMEOUT_SECONDS,
    ) -> Json:
        """Sends a request and returns its reply.

        It raises `EngineError` if the process ends first, or stays silent for `timeout` seconds.
        The error calls the request by `name`.
        """
        if not self._child.running:
            raise EngineError(Code.ENGINE_CRASHED, self._child.describe_exit())
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.send(request_id, message, lambda it: None if reply.done() else reply.set_result(it))
        self._awaited.add(reply)
        try:
            async with asyncio.timeout(timeout):
                return await reply
        except TimeoutError:
            raise EngineError(
                Code.STALLED, f"{self._child.name} did not answer {name} in {timeout:g} s."
            ) from None
        finally:
            self._awaited.discard(reply)
            self._callbacks.pop(request_id, None)

    def send(self, request_id: str | int, message: Json, on_reply: Callable[[Json], None]) -> None:
        """Sends a request without waiting. Use this when the order of messages matters.

        `on_reply` runs before any later message is handled. It never runs if the process ends.
        """
        self._child.send(message)
        self._callbacks[request_id] = on_reply

    def deliver(self, request_id: object, reply: Json) -> bool:
        """Gives a reply to the request with this id. It returns False if no such request waits."""
        if not isinstance(request_id, str | int) or request_id not in self._callbacks:
            return False
        self._callbacks.pop(request_id)(reply)
        return True

    def fail_all(self, code: Code, message: str) -> None:
        """Makes every waiting `request` raise `EngineError`, and forgets the other requests."""
        self._callbacks.clear()
        for reply in self._awaited:
            if not reply.done():
                reply.set_exception(EngineError(code, message))
