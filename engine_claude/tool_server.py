"""Serves the session's added tools to Claude Code, as MCP servers on its control channel."""

import json
from collections.abc import Callable, Sequence

from omniloop.kit import tool_server
from omniloop.kit.driver import Kit, Tool, ToolOutcome
from omniloop.kit.native import Json

_CALL_ID = "claudecode/toolUseId"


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
        self._kit = kit
        self._subagent_of = subagent_of
        self._server = tool_server.ToolServer(tools, self._call)

    async def answer(self, request: Json) -> Json:
        """Answers an `mcp_message` request. Claude Code expects that for a notification too."""
        return {
            "mcp_response": await self._server.answer(request["server_name"], request["message"])
        }

    async def _call(self, name: str, params: Json) -> ToolOutcome:
        call_id, arguments = params.get("_meta", {}).get(_CALL_ID, ""), params.get("arguments", {})
        return await self._kit.call_tool(name, arguments, call_id, self._subagent_of(call_id))
