"""Serves the session's added tools to Claude Code, as MCP servers on its control channel.

The SDK can host such servers, but only through the `mcp` package, which `sdk.load` leaves out.
"""

import asyncio
import json
from collections.abc import Callable, Sequence

from omniloop.kit.driver import Kit, Tool
from omniloop.kit.native import Json
from omniloop.service.tasks import Tasks

_CALL_ID = "claudecode/toolUseId"
_METHOD_NOT_FOUND = -32601


def native_name(tool: Tool) -> str:
    """What Claude Code calls the tool."""
    return f"mcp__{tool.full_name}"


def mcp_config(tools: Sequence[Tool]) -> str:
    """For `--mcp-config`. It holds nothing but the servers' names."""
    servers = {tool.server: {"type": "sdk", "name": tool.server} for tool in tools}
    return json.dumps({"mcpServers": servers}) if servers else ""


class ToolServer:
    """For one process. `subagent_of` gives the subagent that made a call, if one did."""

    def __init__(
        self,
        tools: Sequence[Tool],
        kit: Kit,
        send: Callable[[Json], None],
        subagent_of: Callable[[str], str | None],
    ) -> None:
        self._tools = tools
        self._kit = kit
        self._send = send
        self._subagent_of = subagent_of
        self._tasks = Tasks()
        self._calls: dict[tuple[str, object], asyncio.Task[None]] = {}

    def takes(self, message: Json) -> bool:
        """Answers a control message, if it is for one of these servers."""
        match message:
            case {"request": {"subtype": "mcp_message", "server_name": server, "message": inner}}:
                task = self._tasks.spawn(self._answer(message["request_id"], server, inner))
                if inner.get("method") == "tools/call":
                    key = (server, inner["id"])
                    self._calls[key] = task
                    task.add_done_callback(lambda _: self._calls.pop(key, None))
                return True
        return False

    async def close(self) -> None:
        """Withdraws the calls that are running."""
        await self._tasks.cancel()

    async def _answer(self, request_id: str, server: str, message: Json) -> None:
        outcome: Json = {"error": {"code": _METHOD_NOT_FOUND, "message": "Not available"}}
        try:
            if (result := await self._result(server, message)) is not None:
                outcome = {"result": result}
        finally:
            reply = {"mcp_response": {"jsonrpc": "2.0", "id": message.get("id"), **outcome}}
            response = {"subtype": "success", "request_id": request_id, "response": reply}
            self._send({"type": "control_response", "response": response})

    async def _result(self, server: str, message: Json) -> Json | None:
        params = message.get("params", {})
        match message.get("method"):
            case "initialize":
                return {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": server, "version": "1"},
                }
            case "tools/list":
                return {
                    "tools": [
                        tool.listing(tool.name) for tool in self._tools if tool.server == server
                    ]
                }
            case "tools/call":
                call_id = params.get("_meta", {}).get(_CALL_ID, "")
                outcome = await self._kit.call_tool(
                    f"{server}__{params['name']}",
                    params.get("arguments", {}),
                    call_id,
                    self._subagent_of(call_id),
                )
                return outcome.as_mcp()
            case "notifications/cancelled":
                if call := self._calls.get((server, params.get("requestId"))):
                    call.cancel()
        return None if "id" in message else {}
