"""The SDK's transport, over a process that has an exact environment and a keeper."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from uuid import uuid4

from claude_agent_sdk import Transport

from engine_claude.launch import Launch
from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json

_CONTROL = ("control_request", "control_response", "control_cancel_request")
_REQUEST_SECONDS = 60
_ENDED_EARLY = "Claude Code ended as it started."

# The SDK logs that as a fault of its own. The turn's failure says it, and says why.
logging.getLogger("claude_agent_sdk._internal.query").addFilter(
    lambda record: _ENDED_EARLY not in record.getMessage()
)


class ChildTransport(Transport):
    """Gives the SDK the control messages. The conversation goes straight to `on_message`.

    The SDK's queue and parser would slow every delta, and drop what they do not know.
    """

    def __init__(
        self,
        launch: Launch,
        on_message: Callable[[Json], None],
        on_lost: Callable[[Code, str], None],
        intercept: Callable[[Json], bool],
    ) -> None:
        """`intercept` says whether it has dealt with a control message."""
        self.child = Child("Claude Code", self._dispatch, self._lost)
        self._launch = launch
        self._on_message = on_message
        self._on_lost = on_lost
        self._intercept = intercept
        self._for_sdk: asyncio.Queue[Json | EngineError] = asyncio.Queue()
        self._responses: dict[str, asyncio.Future[Json]] = {}

    async def request(self, subtype: str, **fields: object) -> Json:
        """Sends a control request that the SDK has no public method for."""
        if not self.child.running:
            raise EngineError(Code.ENGINE_CRASHED, self.child.obituary())
        request_id = str(uuid4())
        future = self._responses[request_id] = asyncio.get_running_loop().create_future()
        request = {"subtype": subtype, **fields}
        self.child.send({"type": "control_request", "request_id": request_id, "request": request})
        try:
            response = await asyncio.wait_for(future, _REQUEST_SECONDS)
        except TimeoutError:
            raise EngineError(Code.STALLED, f"Claude Code did not answer {subtype}.") from None
        finally:
            del self._responses[request_id]
        if response["subtype"] == "error":
            raise EngineError(Code.ENGINE_ERROR, f"Claude Code: {response['error']}")
        return response.get("response") or {}

    async def connect(self) -> None:
        await self.child.start(self._launch.command, env=self._launch.env, cwd=self._launch.cwd)

    async def write(self, data: str) -> None:
        self.child.write(data.encode())

    async def read_messages(self) -> AsyncIterator[Json]:
        connected = False
        while not isinstance(item := await self._for_sdk.get(), EngineError):
            connected = connected or item["type"] == "control_response"
            yield item
        if not connected:  # later, nothing of the SDK's waits, and it would only log the error
            # Not the process's last words: they may hold a key, which the SDK would log.
            raise EngineError(item.code, _ENDED_EARLY)

    def is_ready(self) -> bool:
        return self.child.running

    async def end_input(self) -> None:
        await self.child.close()

    async def close(self) -> None:
        await self.child.close()
        self._fail_requests(EngineError(Code.ENGINE_ERROR, "Claude Code was stopped."))

    def _dispatch(self, message: Json) -> None:
        if message.get("type") not in _CONTROL:
            self._on_message(message)
        elif future := self._responses.get(message.get("response", {}).get("request_id")):
            if not future.done():
                future.set_result(message["response"])
        elif not self._intercept(message):
            self._for_sdk.put_nowait(message)

    def _lost(self, code: Code, message: str) -> None:
        self._for_sdk.put_nowait(EngineError(code, message))
        self._fail_requests(EngineError(code, message))
        self._on_lost(code, message)

    def _fail_requests(self, error: EngineError) -> None:
        for future in self._responses.values():
            if not future.done():
                future.set_exception(error)
