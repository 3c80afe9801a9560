"""One session's connection to one MCP server, through the official client."""

import asyncio
import base64
import math
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from yarl import URL

from omniloop import v1
from omniloop.content.attachments import describe_image
from omniloop.content.schemas import json_text
from omniloop.content.text import Budget
from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.driver import EngineError, SessionSpec, Tool, ToolOutcome
from omniloop.kit.environment import child_environment
from omniloop.kit.events.content import Clean
from omniloop.kit.native import Json
from omniloop.kit.relay.provider import network
from omniloop.kit.reports import Image
from omniloop.kit.sandbox import find_backend
from omniloop.limits import MAX_ATTACHMENT_BYTES, MAX_MCP_TOOLS, MAX_MESSAGE_BYTES
from omniloop.vocabulary import Sandbox

_CONNECT_SECONDS = 60
_PROBE_SECONDS = 2


class McpClient:
    """It connects when it is needed, and again after the server has gone."""

    def __init__(self, server: v1.McpConnection, spec: SessionSpec, clean: Clean) -> None:
        self.server = server
        self._spec = spec
        self._clean = clean
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client] = asyncio.Future()
        self._last_words = ""
        """How the server's process ended, or the HTTP status that it last refused with."""
        self._calls = 0
        self._is_suspect = False
        """A call failed or was given up, so the server may be stuck, or may have forgotten us."""
        self._is_closed = False
        self._checking = asyncio.Lock()

    async def list_tools(self) -> list[Tool]:
        """Its tools, under its own names. Raises `EngineError` if it does not work."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await self._all_tools(await self._connected())
        except EngineError:
            raise
        except Exception as error:
            raise EngineError(Code.MCP_UNAVAILABLE, self._explain(error)) from None

    async def call(self, name: str, arguments: Json) -> ToolOutcome:
        """Runs one of its tools."""
        await self._drop_if_broken()
        self._calls += 1
        try:
            result = await (await self._connected()).call_tool(name, arguments)
            return ToolOutcome(list(_content(result, self._clean)), bool(result.is_error))
        except asyncio.CancelledError:
            self._is_suspect = True
            raise
        except Exception as error:
            self._is_suspect = True
            return ToolOutcome([self._explain(error)], is_error=True)
        finally:
            self._calls -= 1

    async def close(self) -> None:
        """Disconnects for good, and ends its process."""
        self._is_closed = True
        await self._disconnect()

    async def _disconnect(self) -> None:
        if holder := self._holder:
            if not holder.cancelling():
                holder.cancel()
            await asyncio.wait([holder])

    async def _drop_if_broken(self) -> None:
        """A server that still answers keeps its state, and the calls that it is working on."""
        async with self._checking:
            if not self._is_suspect or self._calls or not self._client.done():
                return
            try:
                async with asyncio.timeout(min(_PROBE_SECONDS, self.server.timeout_seconds / 2)):
                    await self._client.result().list_tools(cache_mode="bypass")
            except Exception:
                await self._disconnect()
            self._is_suspect = False

    async def _all_tools(self, client: Client) -> list[Tool]:
        tools: list[Tool] = []
        cursor = None
        while len(tools) <= MAX_MCP_TOOLS:
            page = await client.list_tools(cursor=cursor)
            tools += [
                Tool(self.server.name, tool.name, tool.description or "", tool.input_schema)
                for tool in page.tools
            ]
            if not (cursor := page.next_cursor):
                break
        if len(tools) > MAX_MCP_TOOLS:
            message = f"The MCP server {self.server.name} has more than {MAX_MCP_TOOLS} tools."
            raise EngineError(Code.LIMIT_EXCEEDED, message)
        return tools

    async def _connected(self) -> Client:
        if self._is_closed:
            raise ConnectionError("The session has been closed.")
        if (
            self._holder is None
            or self._holder.done()
            or self._holder.cancelling()
            or (self.server.command and self._last_words)
        ):
            if self._holder:
                self._holder.cancel()
            self._last_words = ""
            self._client = asyncio.Future()
            self._holder = asyncio.create_task(self._hold(self._client))
        return await asyncio.shield(self._client)

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """The library's contexts must be entered and left by one task."""
        transport = self._over_stdio() if self.server.command else self._over_http()
        failure: Exception = ConnectionError("The connection was closed.")
        try:
            async with (
                asyncio.timeout(_CONNECT_SECONDS) as patience,
                Client(transport, validate_tool_results=False) as client,
            ):
                patience.reschedule(None)
                ready.set_result(client)
                await asyncio.Future()
        except Exception as error:
            failure = _first_cause(error)
        finally:
            if not ready.done():
                ready.set_exception(failure)
                ready.exception()  # Whoever asked may have stopped waiting.

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        async def note_refusal(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._last_words = f"HTTP {response.status_code}" if response.is_error else ""

        async def add_headers(request: httpx2.Request) -> None:
            if request.url.host == url.host:  # A redirect must not carry a key elsewhere.
                request.headers.update(self.server.headers)

        url, no_route = URL(self.server.url), v1.Route()
        proxy = network.proxy_for(url, no_route, os.environ)
        async with (
            httpx2.AsyncClient(
                proxy=str(proxy) if proxy else None,
                verify=await asyncio.to_thread(network.tls_context, network.tls_files(no_route)),
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                event_hooks={"request": [add_headers], "response": [note_refusal]},
                trust_env=False,
            ) as http,
            streamable_http_client(
                self.server.url, http_client=http, max_sse_event_size=2 * MAX_ATTACHMENT_BYTES
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        """The library's own transport would leave the process behind if the service were killed."""
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](math.inf)

        def receive(message: Json) -> None:
            with suppress(ValueError, anyio.BrokenResourceError):  # Some servers log to stdout.
                parsed = mcp_types.jsonrpc_message_adapter.validate_python(message, by_name=False)
                deliver.send_nowait(SessionMessage(parsed))

        def lost(_: Code, how_it_ended: str) -> None:
            self._last_words = how_it_ended
            deliver.close()

        async def send_all() -> None:
            async for item in to_send:
                child.send(item.message.model_dump(mode="json", by_alias=True, exclude_unset=True))

        async def let_go() -> None:
            if not self._is_suspect:  # One that is stuck would not notice.
                await child.close()

        child = Child("Its process", receive, lost)
        async with AsyncExitStack() as stack:
            for stream in (deliver, incoming, outgoing, to_send):
                stack.enter_context(stream)
            stack.push_async_callback(child.kill)
            stack.push_async_callback(let_go)
            await self._start(child)
            stack.callback(asyncio.create_task(send_all()).cancel)
            yield incoming, outgoing

    async def _start(self, child: Child) -> None:
        spec = self._spec
        scratch = spec.folder.resolve() / f"tmp-mcp-{self.server.name}"
        scratch.mkdir(exist_ok=True)
        launcher = []
        if spec.tool_sandbox and not self.server.unconfined:
            launcher = await spec.tool_sandbox.launcher(writable=[scratch])
        elif spec.sandbox is not Sandbox.DANGER_FULL_ACCESS and not self.server.unconfined:
            if (backend := await asyncio.to_thread(find_backend)) is None:
                message = (
                    f"Nothing here can confine the MCP server {self.server.name}. Run `omniloop "
                    "install sandbox`, or set unconfined = true in its table."
                )
                raise EngineError(Code.SANDBOX_UNAVAILABLE, message)
            workspace = [spec.cwd] if spec.sandbox is Sandbox.WORKSPACE_WRITE else []
            launcher = backend.launcher([scratch, *workspace])
        env = {**child_environment(), "TMPDIR": str(scratch), **self.server.env}
        await child.start([*launcher, *self.server.command], env=env, cwd=spec.cwd)

    def _explain(self, error: Exception) -> str:
        cause = _first_cause(error)
        words = self._last_words or str(cause) or type(cause).__name__
        if isinstance(cause, TimeoutError):
            words = f"It did not answer in {_CONNECT_SECONDS} s."
        return self._clean(f"The MCP server {self.server.name} failed. {words}")


def _first_cause(error: Exception) -> Exception:
    return _first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _content(result: mcp_types.CallToolResult, clean: Clean) -> Iterator[str | Image]:
    text_room, image_room = Budget(MAX_MESSAGE_BYTES), MAX_ATTACHMENT_BYTES
    for block in result.content:
        match block:
            case mcp_types.ImageContent():
                data = base64.b64decode(block.data)
                image_room -= len(data)
                image = describe_image(data) if image_room >= 0 else None
                yield Image(image.media_type, data) if image else "[an image was left out]"
            case (
                mcp_types.TextContent(text=text)
                | mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text))
                | mcp_types.ResourceLink(uri=text)
            ):
                yield text_room.take(clean(text))
            case _:
                yield f"[{block.type} content was left out]"
    if not result.content and result.structured_content is not None:
        yield text_room.take(clean(json_text(result.structured_content)))
