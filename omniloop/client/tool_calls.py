"""Runs a host's functions when an event asks for them, and sends their results to the router."""

import asyncio
import inspect
from collections import deque
from collections.abc import Mapping
from typing import Any

from omniloop import v1
from omniloop.client.connection import Connection
from omniloop.client.feed import Feed
from omniloop.client.tools import FunctionTool
from omniloop.content.text import capped
from omniloop.limits import KIB, MAX_RESPONSE_BYTES
from omniloop.service.status import CallError, Reason

_RETRY_SECONDS = 0.5


class ToolCalls:
    """Runs calls for the blocking client, one at a time, on the thread that reads the events."""

    def __init__(self, connection: Connection, tools: Mapping[str, FunctionTool]) -> None:
        self._connection = connection
        self._tools = tools
        self._waiting: deque[v1.Event] = deque()

    def observe(self, event: v1.Event) -> None:
        """Notes the call that an event asks for, if it asks for one."""
        if self._tools and event.interaction_requested.host_tool_call.name in self._tools:
            self._waiting.append(event)

    async def run_waiting(self) -> None:
        """Runs the noted calls. The reader calls this once the host has seen their events."""
        while self._waiting:
            await self._run_and_respond(self._waiting.popleft())

    async def _invoke(self, tool: FunctionTool, arguments: str) -> Any:
        value = tool.invoke(arguments)
        return asyncio.run(_awaited(value)) if inspect.isawaitable(value) else value

    async def _run_and_respond(self, event: v1.Event) -> None:
        if await _is_resolved(self._connection, event):
            return
        call = event.interaction_requested.host_tool_call
        try:
            text = _as_text(await self._invoke(self._tools[call.name], call.arguments))
            is_error = False
        except Exception as error:
            text, is_error = f"{type(error).__name__}: {error}", True
        result = v1.HostToolResult(text=capped(text, MAX_RESPONSE_BYTES - KIB), is_error=is_error)
        request = v1.RespondRequest(
            session_id=event.session_id,
            interaction_id=event.interaction_requested.id,
            response=v1.InteractionResponse(tool_result=result),
        )
        while not await _delivered(self._connection, request):
            await self._connection.pause(_RETRY_SECONDS)


class AsyncToolCalls(ToolCalls):
    """Runs each call in a task, and cancels it if it is withdrawn. Plain functions get a thread."""

    def __init__(self, connection: Connection, tools: Mapping[str, FunctionTool]) -> None:
        super().__init__(connection, tools)
        self._running: dict[str, asyncio.Task[None]] = {}

    def observe(self, event: v1.Event) -> None:
        super().observe(event)
        if self._running and (
            task := self._running.pop(event.interaction_resolved.interaction_id, None)
        ):
            task.cancel()

    async def run_waiting(self) -> None:
        while self._waiting:
            event = self._waiting.popleft()
            self._running[event.interaction_requested.id] = asyncio.create_task(
                self._run_and_respond(event)
            )

    async def _invoke(self, tool: FunctionTool, arguments: str) -> Any:
        if tool.is_async:
            return await tool.invoke(arguments)
        return await _awaited(await asyncio.to_thread(tool.invoke, arguments))


async def _awaited(value: object) -> Any:
    """A decorator can make an async function look like a plain one."""
    return await value if inspect.isawaitable(value) else value


async def _is_resolved(connection: Connection, event: v1.Event) -> bool:
    """A turn that is read late, or for a second time, must not run its tools again."""
    request = v1.WatchRequest(session_id=event.session_id, after_seq=event.seq, condensed=True)
    feed = Feed(connection, request, ())
    try:
        while later := await feed.next_event():
            if later.interaction_resolved.interaction_id == event.interaction_requested.id:
                return True
        return False
    finally:
        feed.close()


async def _delivered(connection: Connection, request: v1.RespondRequest) -> bool:
    """Sending it again is safe, as the first response wins."""
    try:
        await connection.call("Respond", request)
    except CallError as error:
        if error.reason == Reason.ENGINE_UNAVAILABLE:
            return False
        if error.reason != Reason.INTERACTION_NOT_OPEN:
            raise
    return True


def _as_text(value: object) -> str:
    from pydantic_core import to_json

    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
