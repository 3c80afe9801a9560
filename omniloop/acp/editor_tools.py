"""Runs the MCP servers that an editor defines, and offers their tools as a host's.

The router never takes a command from a host. So these run here, with the editor's own rights.
"""

import asyncio
import json
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from acp import schema

from omniloop import v1
from omniloop.content.text import capped
from omniloop.limits import KIB, MAX_HOST_TOOLS, MAX_RESPONSE_BYTES
from omniloop.service.tasks import Tasks

if TYPE_CHECKING:
    from mcp import Client

_CONNECT_SECONDS = 30
_MAX_NAME = 48


class EditorTools:
    """Holds one session's connections, for as long as `tasks` run."""

    def __init__(self, tasks: Tasks) -> None:
        self.declarations: list[v1.HostTool] = []
        self._tasks = tasks
        self._tools: dict[str, tuple[Client, str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    async def connect(self, server: Any, cwd: str) -> str:
        """Adds a server's tools. Returns why it could not, or ""."""
        problem: asyncio.Future[str] = asyncio.Future()
        self._tasks.spawn(self._hold(server, cwd, problem))
        return await asyncio.shield(problem)

    async def call(self, call: v1.HostToolCall) -> v1.InteractionResponse:
        """Runs one of the tools."""
        client, name = self._tools[call.name]
        try:
            result = await client.call_tool(name, json.loads(call.arguments))
            parts = [
                getattr(it, "text", f"[{it.type} content was left out]") for it in result.content
            ]
            text, is_error = "\n\n".join(parts), bool(result.is_error)
        except Exception as error:
            text, is_error = f"The editor's MCP server failed: {error}", True
        outcome = v1.HostToolResult(text=capped(text, MAX_RESPONSE_BYTES - KIB), is_error=is_error)
        return v1.InteractionResponse(tool_result=outcome)

    async def _hold(self, server: Any, cwd: str, problem: asyncio.Future[str]) -> None:
        """The library's contexts must be entered and left by one task."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as patience, AsyncExitStack() as stack:
                await self._add_tools(server.name, await _connected(server, cwd, stack))
                patience.reschedule(None)
                problem.set_result("")
                await asyncio.Future()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            if not problem.done():
                words = str(cause) or f"It did not answer in {_CONNECT_SECONDS} s."
                problem.set_result(f"The editor's MCP server {server.name} failed: {words}")

    async def _add_tools(self, server: str, client: "Client") -> None:
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and len(tools) <= MAX_HOST_TOOLS:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        if len(self._tools) + len(tools) > MAX_HOST_TOOLS:
            raise ValueError(f"A session can have {MAX_HOST_TOOLS} of the editor's tools.")
        for tool in tools:
            name = _free_name(f"{server}_{tool.name}", list(self._tools))
            self._tools[name] = client, tool.name
            declared = v1.HostTool(name=name, description=tool.description or tool.name)
            declared.input_schema = json.dumps(tool.input_schema)
            self.declarations.append(declared)


async def _connected(server: Any, cwd: str, stack: AsyncExitStack) -> "Client":
    import httpx2  # These take a second to import, and most editors define no server.
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    if isinstance(server, schema.McpServerStdio):
        env = {variable.name: variable.value for variable in server.env}
        program = StdioServerParameters(command=server.command, args=server.args, env=env, cwd=cwd)
        transport = stdio_client(program)
    elif isinstance(server, schema.HttpMcpServer):
        headers = {header.name: header.value for header in server.headers}
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None))
        transport = streamable_http_client(server.url, http_client=http)
    else:
        raise ValueError("It must be on stdio or HTTP.")
    return await stack.enter_async_context(Client(transport, validate_tool_results=False))


def _free_name(wanted: str, taken: Sequence[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9-]+", "_", wanted).lstrip("0123456789_-")[:_MAX_NAME] or "tool"
    return f"{name[: _MAX_NAME - 4]}_{len(taken)}" if name in taken else name
