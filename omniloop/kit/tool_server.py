"""Serves a session's added tools to its agent, as MCP servers."""

import asyncio
import hmac
import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, closing

from aiohttp import web

from omniloop.kit.driver import Tool, ToolOutcome
from omniloop.kit.native import Json
from omniloop.limits import MAX_NATIVE_LINE_BYTES
from omniloop.service.port_marks import PortMark

CallTool = Callable[[str, Json], Awaitable[ToolOutcome]]
"""It takes a tool's full name, and the parameters of MCP's `tools/call`."""

_NOT_AVAILABLE = {"error": {"code": -32601, "message": "Not available"}}
_KEEP_ALIVE_SECONDS = 30


class ToolServer:
    """Answers MCP's messages, however they travel. Each `Tool.server` is one server."""

    def __init__(self, tools: Sequence[Tool], call: CallTool) -> None:
        self.names = list(dict.fromkeys(tool.server for tool in tools))
        self.listed = {name: asyncio.Event() for name in self.names}
        """Each is set once the agent has asked for that server's tools."""
        self._tools = tools
        self._call = call
        self._calls: dict[tuple[str, object], asyncio.Future[ToolOutcome]] = {}

    async def answer(self, server: str, message: Json) -> Json:
        """Returns the response. For a notification that is empty, and for a cancel an error."""
        result = await self._result(server, message)
        outcome = _NOT_AVAILABLE if result is None else {"result": result}
        return {"jsonrpc": "2.0", "id": message.get("id"), **outcome}

    async def _result(self, server: str, message: Json) -> Json | None:
        params = message.get("params", {})
        match message.get("method"):
            case "initialize":
                return {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": server, "version": "1"},
                }
            case "ping":
                return {}
            case "tools/list" if server in self.listed:
                self.listed[server].set()
                listed = [tool.listing(tool.name) for tool in self._tools if tool.server == server]
                return {"tools": listed}
            case "tools/call":
                return await self._call_until_cancelled(server, message["id"], params)
            case "notifications/cancelled":
                if call := self._calls.get((server, params.get("requestId"))):
                    call.cancel()
        return None if "id" in message else {}

    async def _call_until_cancelled(self, server: str, mcp_id: object, params: Json) -> Json | None:
        call = asyncio.ensure_future(self._call(f"{server}__{params['name']}", params))
        self._calls[server, mcp_id] = call
        try:
            await asyncio.wait([call])
        finally:
            call.cancel()
            self._calls.pop((server, mcp_id), None)
        return None if call.cancelled() else call.result().as_mcp()


class HttpToolServer:
    """Serves a `ToolServer` on a port of loopback that no sandboxed command can reach."""

    def __init__(self, server: ToolServer) -> None:
        self._secret = secrets.token_urlsafe()
        self._server = server
        self._stack = AsyncExitStack()

    async def start(self) -> dict[str, str]:
        """Listens, and returns each server's URL, which holds the secret that lets a caller in."""
        handler = web.Server(self._serve, access_log=None, handler_cancellation=True)
        runner = web.ServerRunner(handler, shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        port = runner.addresses[0][1]
        self._stack.enter_context(closing(PortMark(port)))
        return {
            name: f"http://127.0.0.1:{port}/{self._secret}/{name}" for name in self._server.names
        }

    async def close(self) -> None:
        """Stops listening, and withdraws the calls that wait."""
        await self._stack.aclose()

    async def _serve(self, http: web.BaseRequest) -> web.StreamResponse:
        secret, _, name = http.path[1:].partition("/")
        if not hmac.compare_digest(secret.encode(errors="replace"), self._secret.encode()):
            raise web.HTTPNotFound
        if http.method != "POST":
            raise web.HTTPMethodNotAllowed(http.method, ["POST"])
        message = await http.clone(client_max_size=MAX_NATIVE_LINE_BYTES).json()
        answering = asyncio.create_task(self._server.answer(name, message))
        if "id" not in message:
            await answering
            return web.Response(status=202)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(http)
            while not (await asyncio.wait([answering], timeout=_KEEP_ALIVE_SECONDS))[0]:
                await response.write(b":\n\n")  # An agent gives up on a silent connection.
            await response.write(f"data: {json.dumps(answering.result())}\n\n".encode())
        except ConnectionError:
            pass  # The agent has withdrawn the call.
        finally:
            answering.cancel()
        return response
