"""Serves the session's added tools to Claude Code, as MCP servers on its control channel."""

import asyncio
import json
from collections.abc import Callable, Sequence

from omniloop.kit.driver import Kit, Tool
from omniloop.kit.native import Json

_CALL_ID = "claudecode/toolUseId"
_NOT_AVAILABLE = {"error": {"code": -32601, "message": "Not available"}}


def native_name(tool: Tool) -> str:
    """Returns the name under which Claude Code offers the tool."""
    return f"mcp__{tool.full_name}"


def mcp_config(tools: Sequence[Tool]) -> str:
    """Returns the value of `--mcp-config`, which holds nothing but the servers' names."""
    servers = {tool.server: {"type": "sdk", "name": tool.server} for tool in tools}
    return json.dumps({"mcpServers": servers}) if servers else ""


class ToolServer:
    """Serves one process. `subagent_of` gives the subagent that made a call, if one did."""

    def __init__(
        self, tools: Sequence[Tool], kit: Kit, subagent_of: Callable[[str], str | None]
    ) -> None:
        self._tools = tools
        self._kit = kit
        self._subagent_of = subagent_of
        self._calls: dict[tuple[str, object], asyncio.Task[Json]] = {}

    async def answer(self, request: Json) -> Json:
        """Answers an `mcp_message` request. Claude Code expects that for a notification too."""
        message = request["message"]
        result = await self._result(request["server_name"], message)
        outcome = _NOT_AVAILABLE if result is None else {"result": result}
        return {"mcp_response": {"jsonrpc": "2.0", "id": message.get("id"), **outcome}}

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
                listed = [tool.listing(tool.name) for tool in self._tools if tool.server == server]
                return {"tools": listed}
            case "tools/call":
                return await self._call_until_cancelled(server, message["id"], params)
            case "notifications/cancelled":
                if call := self._calls.get((server, params.get("requestId"))):
                    call.cancel()
        return None if "id" in message else {}

    async def _call_until_cancelled(self, server: str, mcp_id: object, params: Json) -> Json | None:
        """A call that MCP cancels gives None, since its control request still needs an answer."""
        call = self._calls[server, mcp_id] = asyncio.create_task(self._call(server, params))
        try:
            await asyncio.wait([call])
        finally:
            call.cancel()
            del self._calls[server, mcp_id]
        return None if call.cancelled() else call.result()

    async def _call(self, server: str, params: Json) -> Json:
        call_id = params.get("_meta", {}).get(_CALL_ID, "")
        name, arguments = f"{server}__{params['name']}", params.get("arguments", {})
        outcome = await self._kit.call_tool(name, arguments, call_id, self._subagent_of(call_id))
        return outcome.as_mcp()
