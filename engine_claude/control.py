"""Claude Code's control protocol, which shares the process's pipes with the conversation.

Either side sends a `control_request`, and the other answers it with a `control_response` of the
same id. Claude Code withdraws a request of its own with a `control_cancel_request`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from uuid import uuid4

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json
from omniloop.kit.replies import PendingReplies
from omniloop.service.tasks import Tasks

_REQUEST_SECONDS = 60


class ControlChannel:
    """Carries the requests between us and one Claude Code process. Start it through `child`.

    `answer` gets each request that Claude Code makes, in a task of its own, and returns the
    response. `on_message` gets the conversation's messages, in order.
    """

    def __init__(
        self,
        answer: Callable[[Json], Awaitable[Json]],
        on_message: Callable[[Json], None],
        on_lost: Callable[[Code, str], None],
    ) -> None:
        self.child = Child("Claude Code", self._receive, self._lost)
        self._answer = answer
        self._on_message = on_message
        self._on_lost = on_lost
        self._replies = PendingReplies(self.child)
        self._tasks = Tasks()
        self._answering: dict[str, asyncio.Task[None]] = {}

    async def request(self, subtype: str, **fields: object) -> Json:
        """Sends a request and returns its response, or raises `EngineError`."""
        request_id, request = str(uuid4()), {"subtype": subtype, **fields}
        message = {"type": "control_request", "request_id": request_id, "request": request}
        reply = await self._replies.request(request_id, message, subtype, _REQUEST_SECONDS)
        if reply["subtype"] == "error":
            raise EngineError(Code.ENGINE_ERROR, f"Claude Code: {reply['error']}")
        return reply.get("response") or {}

    async def close(self) -> None:
        """Stops answering, ends the process, and fails our requests that still wait."""
        await self._tasks.cancel()
        await self.child.close()
        await self._tasks.cancel()  # It may have asked for more as it ended.
        self._replies.fail_all(Code.ENGINE_ERROR, "Claude Code was stopped.")

    def _receive(self, message: Json) -> None:
        match message.get("type"):
            case "control_response":
                self._replies.deliver(message["response"]["request_id"], message["response"])
            case "control_request":
                request_id = message["request_id"]
                task = self._tasks.spawn(self._respond(request_id, message["request"]))
                self._answering[request_id] = task
                task.add_done_callback(lambda _: self._answering.pop(request_id, None))
            case "control_cancel_request":
                if withdrawn := self._answering.get(message["request_id"]):
                    withdrawn.cancel()
            case _:
                self._on_message(message)

    async def _respond(self, request_id: str, request: Json) -> None:
        def send(**outcome: object) -> None:
            response = {"request_id": request_id, **outcome}
            self.child.send({"type": "control_response", "response": response})

        try:
            send(subtype="success", response=await self._answer(request))
        except Exception as error:
            # Claude Code refuses the tool call that waited for this. `Tasks` logs the cause.
            send(subtype="error", error=str(error))
            raise

    def _lost(self, code: Code, message: str) -> None:
        self._replies.fail_all(code, message)
        self._on_lost(code, message)
