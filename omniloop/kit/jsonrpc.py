"""JSON-RPC over a child's pipes, in both directions."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json

_REPLY_TIMEOUT_SECONDS = 120


class RemoteError(EngineError):
    """The child answered a call with an error."""

    def __init__(self, name: str, method: str, error: Json) -> None:
        super().__init__(Code.ENGINE_ERROR, f"{name} refused {method}: {error.get('message')}")
        self.error = error


class JsonRpc:
    """Matches replies to calls. Start and stop the process through `child`.

    `on_message` gets everything else in order: notifications, junk, and the child's own
    requests, which have an "id" to pass to `answer` or `refuse`.
    """

    def __init__(
        self,
        name: str,
        on_message: Callable[[Json], None],
        on_lost: Callable[[Code, str], None],
    ) -> None:
        self.child = Child(name, self._receive, self._lost)
        self._name = name
        self._on_message = on_message
        self._on_lost = on_lost
        self._ids = itertools.count(1)
        self._waiting: dict[object, asyncio.Future[Json]] = {}

    async def call(self, method: str, params: Json, timeout: float = _REPLY_TIMEOUT_SECONDS) -> Any:
        """Returns the result, or raises `EngineError`."""
        if not self.child.running:
            raise EngineError(Code.ENGINE_CRASHED, self.child.obituary())
        call_id = next(self._ids)
        reply = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        self._send({"id": call_id, "method": method, "params": params})
        try:
            async with asyncio.timeout(timeout):
                message = await reply
        except TimeoutError:
            raise EngineError(
                Code.STALLED, f"{self._name} did not answer {method} in {timeout:g} s."
            ) from None
        finally:
            del self._waiting[call_id]
        if "error" in message:
            raise RemoteError(self._name, method, message["error"])
        return message.get("result")

    def notify(self, method: str, params: Json) -> None:
        """Sends a message that has no reply."""
        self._send({"method": method, "params": params})

    def answer(self, request_id: object, result: object) -> None:
        """Replies to a request from the child."""
        self._send({"id": request_id, "result": result})

    def refuse(self, request_id: object, message: str) -> None:
        """Replies to a request from the child with "method not found"."""
        self._send({"id": request_id, "error": {"code": -32601, "message": message}})

    async def close(self) -> None:
        """Asks the process to end, and fails the calls that still wait."""
        await self.child.close()
        self._fail_calls(Code.ENGINE_CRASHED, self.child.obituary())

    async def kill(self) -> None:
        """Ends the process by force, and fails the calls that still wait."""
        await self.child.kill()
        self._fail_calls(Code.ENGINE_CRASHED, self.child.obituary())

    def _send(self, message: Json) -> None:
        self.child.send({"jsonrpc": "2.0", **message})

    def _receive(self, message: Json) -> None:
        if "method" in message or not isinstance(message.get("id"), int):
            self._on_message(message)
        elif (reply := self._waiting.get(message["id"])) and not reply.done():
            reply.set_result(message)

    def _lost(self, code: Code, message: str) -> None:
        self._fail_calls(code, message)
        self._on_lost(code, message)

    def _fail_calls(self, code: Code, message: str) -> None:
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(EngineError(code, message))
