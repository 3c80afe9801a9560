"""The tools that omniloop adds to an engine's own: the host's, and those of MCP servers."""

import asyncio
import hashlib
import importlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from omniloop import v1
from omniloop.content.schemas import Schema, json_text
from omniloop.kit.driver import Tool, ToolOutcome
from omniloop.kit.events.content import HostCall
from omniloop.kit.redaction import Redactor
from omniloop.kit.session.requests import FullSpec
from omniloop.vocabulary import HOST_SERVER

if TYPE_CHECKING:
    from omniloop.kit.tools.mcp_client import McpClient

AskHost = Callable[[HostCall], Awaitable[v1.InteractionResponse]]

# Models take 64 characters, and Claude Code puts "mcp__" in front.
_MAX_FULL_NAME = 59
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True)
class _Entry:
    tool: Tool
    timeout_seconds: float
    run: Callable[[object, AskHost], Awaitable[ToolOutcome]]


def without_keys(server: v1.McpConnection) -> v1.McpConnection:
    """Returns a server's settings without those that `Toolbox.use_secrets` can change."""
    fixed = v1.McpConnection()
    fixed.CopyFrom(server)
    fixed.ClearField("headers")
    fixed.ClearField("secrets")
    return fixed


class Toolbox:
    """For one conversation. Every engine gets the same names, checks and time limits."""

    def __init__(self, spec: FullSpec, redactor: Redactor) -> None:
        self._spec = spec
        self._redactor = redactor
        self._entries: dict[str, _Entry] = {}
        self._clients: list[McpClient] = []

    async def open(self) -> list[Tool]:
        """Connects to the servers, and returns all the tools. Call `close` even if it fails."""
        for declared in self._spec.host_tools:
            schema = Schema(declared.input_schema)
            tool = Tool(HOST_SERVER, declared.name, declared.description, schema.document)
            self._add(tool, declared.timeout_seconds, partial(_ask_host, declared, schema))
        if self._spec.mcp_servers:
            await self._open_servers()
        return [entry.tool for entry in self._entries.values()]

    async def call(self, full_name: str, arguments: object, ask_host: AskHost) -> ToolOutcome:
        """Runs a call. Whatever goes wrong is in the outcome, for the model to read."""
        entry = self._entries.get(full_name)
        if entry is None:
            return ToolOutcome([f"There is no tool {full_name} any more."], is_error=True)
        try:
            async with asyncio.timeout(entry.timeout_seconds):
                outcome = await entry.run(arguments, ask_host)
        except TimeoutError:
            late = f"The tool gave no result in {entry.timeout_seconds:g} s. It may still have run."
            return ToolOutcome([late], is_error=True)
        # Some providers refuse an empty result.
        return replace(outcome, content=list(filter(None, outcome.content)) or ["(no output)"])

    def use_secrets(self, servers: Sequence[v1.McpConnection]) -> None:
        """Takes the same servers with other keys, which their next requests will carry."""
        for client, server in zip(self._clients, servers, strict=False):
            if server != client.server:
                self._learn_secrets(server)
                client.server = server

    async def close(self) -> None:
        """Ends the servers' processes and connections."""
        await asyncio.gather(*(client.close() for client in self._clients))

    async def _open_servers(self) -> None:
        # It takes a second and 40 MB, which only sessions with MCP servers should cost.
        await asyncio.to_thread(importlib.import_module, "omniloop.kit.tools.mcp_client")
        from omniloop.kit.tools.mcp_client import McpClient

        for server in self._spec.mcp_servers:
            self._learn_secrets(server)
            self._clients.append(McpClient(server, self._spec, self._redactor.clean))
        listings = await asyncio.gather(*(client.list_tools() for client in self._clients))
        for client, tools in zip(self._clients, listings, strict=True):
            for tool in tools:
                run = partial(_ask_server, client, tool.name)
                self._add(self._renamed(tool), client.server.timeout_seconds, run)

    def _learn_secrets(self, server: v1.McpConnection) -> None:
        self._redactor.learn(*server.secrets)
        self._redactor.learn_named(server.env, server.headers)

    def _add(
        self,
        tool: Tool,
        timeout_seconds: float,
        run: Callable[[object, AskHost], Awaitable[ToolOutcome]],
    ) -> None:
        self._entries[tool.full_name] = _Entry(tool, timeout_seconds, run)

    def _renamed(self, tool: Tool) -> Tool:
        """MCP allows names that models do not."""
        safe = replace(tool, name=_NOT_IN_A_NAME.sub("_", tool.name))
        if len(safe.full_name) <= _MAX_FULL_NAME and safe.full_name not in self._entries:
            return safe
        mark = hashlib.sha256(tool.name.encode(errors="replace")).hexdigest()[:8]
        room = _MAX_FULL_NAME - len(f"{tool.server}___{mark}")
        return replace(tool, name=f"{safe.name[:room]}_{mark}")


async def _ask_host(
    declared: v1.HostTool, schema: Schema, arguments: object, ask_host: AskHost
) -> ToolOutcome:
    given = json_text(arguments)
    if (checked := schema.checked(given)) is None:
        return ToolOutcome([f"The call's input {await schema.why_not(given)}."], is_error=True)
    response = await ask_host(HostCall(declared.name, checked, declared.timeout_seconds))
    if response.HasField("tool_result"):
        return ToolOutcome([response.tool_result.text], response.tool_result.is_error)
    return ToolOutcome([response.decision.message or "The host refused the call."], is_error=True)


async def _ask_server(client: "McpClient", name: str, arguments: object, _: AskHost) -> ToolOutcome:
    if not isinstance(arguments, dict):
        return ToolOutcome(["The call's input is not a JSON object."], is_error=True)
    return await client.call(name, arguments)
