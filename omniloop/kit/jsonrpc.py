"""Speaks JSON-RPC over a native process's pipes, in both directions."""

import itertools
from collections.abc import Callable
from typing import Any

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json
from omniloop.kit.replies import REPLY_TIMEOUT_SECONDS, PendingReplies


class RemoteError(EngineError):
    """The child answered a call with an error."""

    def __init__(self, name: str, method: str, error: Json) -> None:
        super().__init__(Code.ENGINE_ERROR, f"{name} refused {method}: {error.get('message')}")
        self.error = error


class JsonRpc:
    """A connection to one process. Start the process with `child.start`.

    `on_message` gets every message that is not a reply, in order: notifications, junk, and the
    child's own requests. A request has an "id" to pass to `answer` or `refuse`.
    """

    def __init__(
        self,
        name: str,
        on_message: Callable[[Json], None],
        on_lost: Callable[[Code, str], None],
    ) -> None:
        self.child = Child(name, self._receive, self._lost)
        self._on_message = on_message
        self._on_lost = on_lost
        self._ids = itertools.count(1)
        self._replies = PendingReplies(self.child)

    async def call(self, method: str, params: Json, timeout: float = REPLY_TIMEOUT_SECONDS) -> Any:
        """Calls a method of the child's, and returns its result or raises `EngineError`."""
        call_id = next(self._ids)
        request = {"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}
        message = await self._replies.request(call_id, request, method, timeout)
        if (error := message.get("error")) is not None:
            raise RemoteError(
                self.child.name, method, error if isinstance(error, dict) else {"message": error}
            )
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
        self._replies.fail_all(Code.ENGINE_CRASHED, self.child.describe_exit())

    async def kill(self) -> None:
        """Ends the process by force, and fails the calls that still wait."""
        await self.child.kill()
        self._replies.fail_all(Code.ENGINE_CRASHED, self.child.describe_exit())

    def _send(self, message: Json) -> None:
        self.child.send({"jsonrpc": "2.0", **message})

    def _receive(self, message: Json) -> None:
        if "method" in message or not isinstance(message.get("id"), int):
            self._on_message(message)
        else:
            self._replies.deliver(message["id"], message)

    def _lost(self, code: Code, message: str) -> None:
        self._replies.fail_all(code, message)
        self._on_lost(code, message)
