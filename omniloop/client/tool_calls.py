"""Runs a host's functions when an event asks for them, and sends their results to the router."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from omniloop import v1
from omniloop.client.connection import Connection
from omniloop.client.deciders import Deciders, refusal
from omniloop.client.feed import Feed
from omniloop.client.tools import FunctionTool
from omniloop.content.text import capped
from omniloop.limits import KIB, MAX_RESPONSE_BYTES
from omniloop.service.status import CallError, Reason

_RETRY_SECONDS = 0.5
_FAILED = refusal("The host failed as it decided on this.")


class ToolCalls:
    """Runs calls for the blocking client, one at a time, on the thread that reads the events."""

    def __init__(
        self,
        connection: Connection,
        tools: Mapping[str, FunctionTool],
        deciders: Deciders | None = None,
    ) -> None:
        self._connection = connection
        self._tools = tools
        self._deciders = deciders
        self._waiting: deque[v1.Event] = deque()

    def observe(self, event: v1.Event) -> None:
        """Notes the call that an event asks for, if it asks for one."""
        if event.HasField("interaction_requested"):
            asked = event.interaction_requested
            is_decided = self._deciders and self._deciders.take(asked)
            if is_decided or asked.host_tool_call.name in self._tools:
                self._waiting.append(event)

    async def run_waiting(self) -> None:
        """Runs the noted calls. The reader calls this once the host has seen their events."""
        while self._waiting:
            await self._run_and_respond(self._waiting.popleft())

    async def _invoke(self, function: Callable[[Any], Any], argument: Any) -> Any:
        value = function(argument)
        return asyncio.run(_awaited(value)) if inspect.isawaitable(value) else value

    async def _invoke_tool(self, tool: FunctionTool, arguments: str) -> Any:
        return await self._invoke(tool.invoke, arguments)

    async def _run_and_respond(self, event: v1.Event) -> None:
        if await _is_resolved(self._connection, event):
            return
        asked = event.interaction_requested
        if asked.HasField("host_tool_call"):
            await self._respond(event, await self._result_of(asked.host_tool_call))
            return
        assert self._deciders
        try:
            await self._respond(event, await self._deciders.response_to(asked, self._invoke))
        except Exception as error:
            await self._fail(event, error)

    async def _fail(self, event: v1.Event, error: Exception) -> None:
        """Refuses, so that the turn is not left waiting, and passes the error on to the reader."""
        await self._respond(event, _FAILED)
        raise error

    async def _result_of(self, call: v1.HostToolCall) -> v1.InteractionResponse:
        try:
            text = _as_text(await self._invoke_tool(self._tools[call.name], call.arguments))
            is_error = False
        except Exception as error:
            text, is_error = f"{type(error).__name__}: {error}", True
        result = v1.HostToolResult(text=capped(text, MAX_RESPONSE_BYTES - KIB), is_error=is_error)
        return v1.InteractionResponse(tool_result=result)

    async def _respond(self, event: v1.Event, response: v1.InteractionResponse) -> None:
        request = v1.RespondRequest(
            session_id=event.session_id,
            interaction_id=event.interaction_requested.id,
            response=response,
        )
        await deliver(self._connection, request)


class AsyncToolCalls(ToolCalls):
    """Runs each call in a task, and cancels it if it is withdrawn. Plain functions get a thread."""

    def __init__(
        self,
        connection: Connection,
        tools: Mapping[str, FunctionTool],
        deciders: Deciders | None = None,
    ) -> None:
        super().__init__(connection, tools, deciders)
        self._running: dict[str, asyncio.Task[None]] = {}
        self._asking = asyncio.Lock()
        self._errors: list[Exception] = []

    def observe(self, event: v1.Event) -> None:
        super().observe(event)
        if self._running and (
            task := self._running.pop(event.interaction_resolved.interaction_id, None)
        ):
            task.cancel()

    async def run_waiting(self) -> None:
        if self._errors:
            raise self._errors.pop()
        while self._waiting:
            event = self._waiting.popleft()
            is_tool = event.interaction_requested.HasField("host_tool_call")
            running = self._run_and_respond(event) if is_tool else self._ask_in_turn(event)
            self._running[event.interaction_requested.id] = asyncio.create_task(running)

    async def _ask_in_turn(self, event: v1.Event) -> None:
        async with self._asking:  # A person is asked one thing at a time.
            await self._run_and_respond(event)

    async def _fail(self, event: v1.Event, error: Exception) -> None:
        self._errors.append(error)
        await self._respond(event, _FAILED)

    async def _invoke(self, function: Callable[[Any], Any], argument: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(argument)
        return await _awaited(await asyncio.to_thread(function, argument))

    async def _invoke_tool(self, tool: FunctionTool, arguments: str) -> Any:
        if tool.is_async:
            return await tool.invoke(arguments)
        return await self._invoke(tool.invoke, arguments)


async def _awaited(value: object) -> Any:
    """A decorator can make an async function look like a plain one."""
    return await value if inspect.isawaitable(value) else value


async def _is_resolved(connection: Connection, event: v1.Event) -> bool:
    """A turn that is read late, or for a second time, must not run or ask anything again."""
    request = v1.WatchRequest(session_id=event.session_id, after_seq=event.seq, condensed=True)
    feed = Feed(connection, request, ())
    try:
        while later := await feed.next_event():
            if later.interaction_resolved.interaction_id == event.interaction_requested.id:
                return True
        return False
    finally:
        feed.close()


async def deliver(connection: Connection, request: v1.RespondRequest) -> None:
    """Sends a response until its engine has it, or another. The first response wins."""
    while True:
        try:
            await connection.call("Respond", request)
        except CallError as error:
            if error.reason == Reason.ENGINE_UNAVAILABLE:
                await connection.pause(_RETRY_SECONDS)
                continue
            if error.reason != Reason.INTERACTION_NOT_OPEN:
                raise
        return


def _as_text(value: object) -> str:
    from pydantic_core import to_json

    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
