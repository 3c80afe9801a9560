"""A method for each RPC of `RouterService`, shared by the blocking client and the async one."""

import os
import secrets
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from google.protobuf.message import Message

from omniloop import v1
from omniloop.client import arguments
from omniloop.client.arguments import Image, SchemaLike, build
from omniloop.client.connection import Connection
from omniloop.client.endpoint import Endpoint
from omniloop.client.feed import Feed
from omniloop.client.tool_calls import ToolCalls
from omniloop.client.tools import FunctionTool, ToolLike, sort_tools
from omniloop.client.twins import call, iteration
from omniloop.home import find_home

if TYPE_CHECKING:
    from omniloop.config import Tls

TurnT = TypeVar("TurnT")


class Api(Generic[TurnT]):
    """The fields of each request are documented in `protos/omniloop/v1/router.proto`."""

    _connection_type: ClassVar[type[Connection]]
    _calls_type: ClassVar[type[ToolCalls]]
    _turn_type: type[TurnT]

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        home: str | os.PathLike[str] | None = None,
        tls: "Tls | None" = None,
        allow_plaintext: bool = False,
        traceparent: str | None = None,
        reconnect_seconds: float = 60,
        on_outage: Callable[[], None] | None = None,
    ) -> None:
        """Nothing is read or opened before the first call.

        Once the router has answered, a call that loses it waits `reconnect_seconds` for it to
        come back, and tells `on_outage` when it starts to.
        """
        endpoint = Endpoint(Path(home or find_home()), address, token, tls, allow_plaintext)
        self._connection = self._connection_type(
            endpoint, reconnect_seconds, traceparent, on_outage
        )
        self._tools: dict[str, dict[str, FunctionTool]] = {}

    @property
    def address(self) -> str:
        """Where this client finds the router."""
        return self._connection.address

    @call
    async def close(self) -> None:
        """Disconnects. Running turns go on."""
        await self._connection.close()

    @call
    async def list_engines(self) -> list[v1.Engine]:
        """The engines, with their health and capabilities."""
        return list((await self._call(v1.ListEnginesRequest)).engines)

    @call
    async def list_models(self) -> list[v1.Model]:
        """The models of the configured routes, and the engines that can use each."""
        return list((await self._call(v1.ListModelsRequest)).models)

    @call
    async def list_mcp_servers(self) -> list[v1.McpServer]:
        """The MCP servers that a session can name."""
        return list((await self._call(v1.ListMcpServersRequest)).mcp_servers)

    @call
    async def list_commands(self, session_id: str) -> v1.ListCommandsResponse:
        """A session's slash commands and skills, and the instruction files in force."""
        found: v1.ListCommandsResponse = await self._call(
            v1.ListCommandsRequest, session_id=session_id
        )
        return found

    @call
    async def get_settings(self) -> v1.Settings:
        """The defaults for new sessions."""
        settings: v1.Settings = (await self._call(v1.GetSettingsRequest)).settings
        return settings

    @call
    async def update_settings(
        self,
        *,
        default_engine: str | None = None,
        default_model: str | None = None,
        show_engine_picker: bool | None = None,
    ) -> v1.Settings:
        """Changes the settings that are given."""
        response: v1.UpdateSettingsResponse = await self._call(
            v1.UpdateSettingsRequest,
            default_engine=default_engine,
            default_model=default_model,
            show_engine_picker=show_engine_picker,
        )
        return response.settings

    @call
    async def create_session(
        self,
        *,
        engine: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        model: str | None = None,
        reasoning_effort: str | None = None,
        sandbox: str | None = None,
        approvals: str | None = None,
        trust_workspace: bool | None = None,
        instructions: str | None = None,
        tools: Iterable[ToolLike] = (),
        mcp_servers: str | Iterable[str] = (),
        title: str | None = None,
        parent_id: str | None = None,
        request_id: str | None = None,
    ) -> v1.Session:
        """Makes a session. A relative `cwd` is taken from this process's folder.

        The functions among `tools` run while a turn from this client's `prompt` is being read.
        """
        declarations, functions = sort_tools(tools)
        session = await self._session(
            v1.CreateSessionRequest,
            engine=engine,
            cwd=str(Path(cwd).absolute()) if cwd else None,
            model=model,
            reasoning_effort=reasoning_effort,
            permissions=arguments.permissions(sandbox, approvals, trust_workspace),
            instructions=instructions,
            tools=declarations,
            mcp_servers=[mcp_servers] if isinstance(mcp_servers, str) else mcp_servers,
            title=title,
            parent_id=parent_id,
            request_id=request_id or _new_request_id(),
        )
        self.set_tools(session.id, functions.values())
        return session

    def set_tools(self, session_id: str, tools: Iterable[ToolLike]) -> None:
        """Gives this client the functions of a session that was made elsewhere, or earlier."""
        self._tools.pop(session_id, None)
        if functions := sort_tools(tools)[1]:
            self._tools[session_id] = functions

    @call
    async def get_session(self, session_id: str) -> v1.Session:
        """A session as it is now."""
        return await self._session(v1.GetSessionRequest, session_id=session_id)

    @iteration
    async def list_sessions(
        self, *, parent_id: str | None = None, page_size: int | None = None
    ) -> AsyncGenerator[v1.Session, None]:
        """Every session, newest first, fetched a page at a time."""
        pages = self._pages(v1.ListSessionsRequest, parent_id=parent_id, page_size=page_size)
        async for page in pages:
            for session in page.sessions:
                yield session

    @iteration
    async def watch_sessions(self) -> AsyncGenerator[v1.WatchSessionsResponse, None]:
        """Changes to sessions, for ever. List them at each `began`: it follows any outage."""
        connection = self._connection
        feed = Feed(connection, v1.WatchSessionsRequest(), connection.trace_context())
        try:
            while changes := await feed.receive():
                yield changes
        finally:
            feed.hang_up()

    @call
    async def update_session(
        self,
        session_id: str,
        *,
        title: str | None = None,
        model: str | None = None,
        reasoning_effort: str | None = None,
        sandbox: str | None = None,
        approvals: str | None = None,
        trust_workspace: bool | None = None,
    ) -> v1.Session:
        """Changes what is given. A running turn keeps what it started with."""
        return await self._session(
            v1.UpdateSessionRequest,
            session_id=session_id,
            title=title,
            model=model,
            reasoning_effort=reasoning_effort,
            permissions=arguments.permissions(sandbox, approvals, trust_workspace),
        )

    @call
    async def fork_session(
        self,
        session_id: str,
        *,
        turn_id: str | None = None,
        title: str | None = None,
        request_id: str | None = None,
    ) -> v1.Session:
        """Copies a session up to an ended turn, by default the latest."""
        fork = await self._session(
            v1.ForkSessionRequest,
            session_id=session_id,
            turn_id=turn_id,
            title=title,
            request_id=request_id or _new_request_id(),
        )
        self.set_tools(fork.id, self._tools.get(session_id, {}).values())
        return fork

    @call
    async def hand_off_session(
        self,
        session_id: str,
        *,
        engine: str | None = None,
        model: str | None = None,
        turn_id: str | None = None,
        context_tokens: int | None = None,
        cwd: str | os.PathLike[str] | None = None,
        reasoning_effort: str | None = None,
        sandbox: str | None = None,
        approvals: str | None = None,
        trust_workspace: bool | None = None,
        title: str | None = None,
        request_id: str | None = None,
    ) -> v1.Session:
        """Makes a session that goes on from this one's log, on any engine."""
        successor = await self._session(
            v1.HandOffSessionRequest,
            session_id=session_id,
            engine=engine,
            model=model,
            turn_id=turn_id,
            context_tokens=context_tokens,
            cwd=str(Path(cwd).absolute()) if cwd else None,
            reasoning_effort=reasoning_effort,
            permissions=arguments.permissions(sandbox, approvals, trust_workspace),
            title=title,
            request_id=request_id or _new_request_id(),
        )
        self.set_tools(successor.id, self._tools.get(session_id, {}).values())
        return successor

    @call
    async def import_session(
        self, session: v1.Session, events: Iterable[v1.Event], *, validate_only: bool = False
    ) -> v1.ImportSessionResponse:
        """Makes a session from a log that another product kept, once for each `import_id`."""
        response: v1.ImportSessionResponse = await self._call(
            v1.ImportSessionRequest, session=session, events=events, validate_only=validate_only
        )
        return response

    @call
    async def delete_session(self, session_id: str) -> None:
        """Stops a session and deletes its log, its subagents and its native state."""
        await self._call(v1.DeleteSessionRequest, repeatable=False, session_id=session_id)
        self._tools.pop(session_id, None)

    @call
    async def prompt(
        self,
        session_id: str,
        text: str = "",
        *,
        images: Image | Iterable[Image] = (),
        result_schema: SchemaLike | None = None,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        request_id: str | None = None,
        traceparent: str | None = None,
    ) -> TurnT:
        """Queues a turn, and returns it once the prompt is on the router's disk."""
        request = build(
            v1.PromptRequest,
            session_id=session_id,
            content=await self._content(text, images),
            result_schema=arguments.schema_text(result_schema),
            budget=build(
                v1.Budget, max_steps=max_steps, max_tokens=max_tokens, max_seconds=max_seconds
            ),
            request_id=request_id or _new_request_id(),
        )
        feed = Feed(self._connection, request, self._connection.trace_context(traceparent))
        accepted: v1.PromptResponse = await feed.receive()
        make_turn: Callable[[str, str, Feed, ToolCalls], TurnT] = self._turn_type
        calls = self._calls_type(self._connection, self._tools.get(session_id, {}))
        return make_turn(session_id, accepted.turn_id, feed, calls)

    @call
    async def steer(
        self,
        session_id: str,
        text: str = "",
        *,
        images: Image | Iterable[Image] = (),
        turn_id: str | None = None,
        request_id: str | None = None,
    ) -> str:
        """Adds words to the running turn, and returns that turn's id."""
        response: v1.SteerResponse = await self._call(
            v1.SteerRequest,
            session_id=session_id,
            content=await self._content(text, images),
            turn_id=turn_id,
            request_id=request_id or _new_request_id(),
        )
        return response.turn_id

    @call
    async def cancel(self, session_id: str, *, turn_id: str | None = None) -> list[str]:
        """Stops one turn, or the running and the queued ones. Returns the ids of those stopped."""
        # Repeated without a turn's id, it could hit a turn that started in between.
        response = await self._call(
            v1.CancelRequest, repeatable=bool(turn_id), session_id=session_id, turn_id=turn_id
        )
        return list(response.turn_ids)

    @call
    async def respond(
        self,
        session_id: str,
        interaction_id: str,
        *,
        allow: bool | None = None,
        answers: Sequence[str | Sequence[str]] | None = None,
        message: str = "",
        tool_result: str | None = None,
        is_error: bool = False,
    ) -> None:
        """Allows, refuses (with a `message`), answers each question, or gives a tool's result."""
        await self._call(
            v1.RespondRequest,
            repeatable=False,
            session_id=session_id,
            interaction_id=interaction_id,
            response=arguments.response(allow, message, answers, tool_result, is_error),
        )

    @iteration
    async def watch(
        self,
        session_id: str,
        *,
        after_seq: int = 0,
        follow: bool = False,
        condensed: bool = False,
        tools: Iterable[ToolLike] = (),
    ) -> AsyncGenerator[v1.Event, None]:
        """A session's events after `after_seq`: up to now, or with `follow` for ever.

        It answers the calls of `tools` that are still open.
        """
        calls = self._calls_type(self._connection, sort_tools(tools)[1])
        request = build(
            v1.WatchRequest,
            session_id=session_id,
            after_seq=after_seq,
            follow=follow,
            condensed=condensed,
        )
        feed = Feed(self._connection, request, self._connection.trace_context())
        try:
            while event := await feed.next_event():
                calls.observe(event)
                yield event
                await calls.advance()
        finally:
            feed.hang_up()

    @iteration
    async def list_messages(
        self, session_id: str, *, page_size: int | None = None
    ) -> AsyncGenerator[v1.Message, None]:
        """A session's finished messages, oldest first, fetched a page at a time."""
        pages = self._pages(v1.ListMessagesRequest, session_id=session_id, page_size=page_size)
        async for page in pages:
            for message in page.messages:
                yield message

    @call
    async def put_attachment(self, image: bytes | str | os.PathLike[str]) -> v1.Attachment:
        """Stores an image, given as bytes or as a file."""
        return await self._store(image)

    @call
    async def get_attachment(self, attachment_id: str) -> bytes:
        """The bytes of an attachment."""
        request = build(v1.GetAttachmentRequest, attachment_id=attachment_id)

        async def download() -> bytes:
            stream = self._connection.stub.GetAttachment(request)
            data = bytearray()
            while piece := await self._connection.read(stream):
                data += piece.data
            return bytes(data)

        return await self._connection.persist(download)

    async def _call(self, kind: type[Message], *, repeatable: bool = True, **fields: Any) -> Any:
        method = kind.DESCRIPTOR.name.removesuffix("Request")
        return await self._connection.call(method, build(kind, **fields), repeatable=repeatable)

    async def _session(self, kind: type[Message], **fields: Any) -> v1.Session:
        session: v1.Session = (await self._call(kind, **fields)).session
        return session

    async def _pages(self, kind: type[Message], **fields: Any) -> AsyncGenerator[Any, None]:
        page = await self._call(kind, **fields)
        yield page
        while page.next_page_token:
            page = await self._call(kind, page_token=page.next_page_token, **fields)
            yield page

    async def _store(self, image: bytes | str | os.PathLike[str]) -> v1.Attachment:
        response: v1.PutAttachmentResponse = await self._call(
            v1.PutAttachmentRequest, data=arguments.image_bytes(image)
        )
        return response.attachment

    async def _content(self, text: str, images: Image | Iterable[Image]) -> list[v1.ContentBlock]:
        blocks = [build(v1.ContentBlock, text=text)] if text else []
        if isinstance(images, bytes | str | os.PathLike | v1.Attachment):
            images = [images]
        for image in images:
            stored = image if isinstance(image, v1.Attachment) else await self._store(image)
            blocks.append(v1.ContentBlock(image=stored))
        return blocks


def _new_request_id() -> str:
    return secrets.token_hex(16)
