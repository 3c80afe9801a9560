"""Answers an editor's calls, on stdin and stdout."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from acp import RequestError, schema, stdio_streams
from acp.connection import Connection
from pydantic import BaseModel

from omniloop import v1
from omniloop.acp.choices import Choices
from omniloop.acp.prompts import read_prompt
from omniloop.acp.thread import Setup, Shared, Thread, find_session, thread_id_of
from omniloop.acp.updates import Json
from omniloop.client import AsyncClient
from omniloop.content.ids import new_id
from omniloop.errors import OmniloopError

MAX_OPEN_THREADS = 500
MAX_LISTED_THREADS = 1000
_PROTOCOL_VERSION = 1
_INTERNAL_ERROR = -32603
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {name: {} for name in ("list", "fork", "resume", "close", "delete")},
}
_STOP_REASONS = {
    v1.TURN_END_REASON_CANCELLED: "cancelled",
    v1.TURN_END_REASON_MAX_TOKENS: "max_tokens",
}


async def serve(client: AsyncClient, setup: Setup) -> None:
    """Serves until the editor closes stdin. The turns that it has begun go on."""
    reader, writer = await stdio_streams()

    async def handle(method: str, params: Any, _is_notification: bool) -> Json:
        return await agent.handle(method, params)

    async with Connection(handle, writer, reader, listening=False) as connection:
        agent = _Agent(Shared(client, connection, setup))
        try:
            await connection.main_loop()
        finally:
            await agent.close()


class _Agent:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._client = shared.client
        self._threads: dict[str, Thread] = {}
        self._methods: dict[str, tuple[type[BaseModel], Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "session/new": (schema.NewSessionRequest, self._new),
            "session/load": (schema.LoadSessionRequest, self._load),
            "session/resume": (schema.ResumeSessionRequest, self._load),
            "session/fork": (schema.ForkSessionRequest, self._fork),
            "session/list": (schema.ListSessionsRequest, self._list),
            "session/close": (schema.CloseSessionRequest, self._close),
            "session/delete": (schema.DeleteSessionRequest, self._delete),
            "session/set_config_option": (schema.SetSessionConfigOptionSelectRequest, self._set),
            "session/set_mode": (schema.SetSessionModeRequest, self._set_mode),
            "session/prompt": (schema.PromptRequest, self._prompt),
            "session/cancel": (schema.CancelNotification, self._cancel),
        }

    async def handle(self, method: str, params: Any) -> Json:
        if method not in self._methods:
            raise RequestError.method_not_found(method)
        kind, answer = self._methods[method]
        try:
            return await answer(kind.model_validate(params or {}))
        except OmniloopError as error:
            raise RequestError(_INTERNAL_ERROR, str(error)) from None

    async def close(self) -> None:
        while self._threads:
            await self._threads.popitem()[1].close()

    async def _initialize(self, request: schema.InitializeRequest) -> Json:
        forms = request.client_capabilities and request.client_capabilities.elicitation
        self._shared.has_forms = bool(forms and forms.form is not None)
        return {
            "protocolVersion": _PROTOCOL_VERSION,
            "agentInfo": {"name": "omniloop", "version": version("omniloop")},
            "agentCapabilities": _CAPABILITIES,
            "authMethods": [],
        }

    async def _new(self, request: schema.NewSessionRequest) -> Json:
        if not Path(request.cwd).is_absolute():
            raise OmniloopError("cwd must be an absolute path.")
        choices = Choices.at_first(self._shared.setup.defaults, await self._client.get_settings())
        thread = Thread(self._shared, new_id(), request.cwd, choices)
        return {"sessionId": thread.id, **await self._open(thread, request.mcp_servers)}

    async def _load(self, request: schema.LoadSessionRequest | schema.ResumeSessionRequest) -> Json:
        session = await find_session(self._client, request.session_id)
        thread = Thread(self._shared, request.session_id, session.cwd, Choices.of(session))
        replays = isinstance(request, schema.LoadSessionRequest)
        return await self._open(thread, request.mcp_servers, session, replays=replays)

    async def _fork(self, request: schema.ForkSessionRequest) -> Json:
        source = await find_session(self._client, request.session_id)
        fork = await self._client.fork_session(source.id)
        thread = Thread(self._shared, fork.id, fork.cwd, Choices.of(fork))
        return {"sessionId": fork.id, **await self._open(thread, request.mcp_servers, fork)}

    async def _open(
        self,
        thread: Thread,
        servers: Sequence[Any] | None,
        session: v1.Session | None = None,
        *,
        replays: bool = False,
    ) -> Json:
        await self._forget(thread.id)
        if len(self._threads) >= MAX_OPEN_THREADS:
            raise OmniloopError(f"An editor can have {MAX_OPEN_THREADS} sessions open. Close some.")
        try:
            await thread.add_servers(servers or ())
            options = await thread.options()
            if session:
                await thread.resume(session, replays=replays)
        except BaseException:
            await thread.close()
            raise
        self._threads[thread.id] = thread
        thread.begin()
        return options

    async def _list(self, request: schema.ListSessionsRequest) -> Json:
        found = self._client.list_sessions(cwd=request.cwd, by_activity=True)
        sessions: list[Json] = []
        async for session in found:
            if session.relation != v1.RELATION_SUBAGENT:
                sessions.append(_info(session))
            if len(sessions) == MAX_LISTED_THREADS:
                break
        return {"sessions": sessions}

    async def _close(self, request: schema.CloseSessionRequest) -> Json:
        await self._forget(request.session_id)
        return {}

    async def _delete(self, request: schema.DeleteSessionRequest) -> Json:
        with suppress(RequestError):  # It has no session, or none any more.
            session = await find_session(self._client, request.session_id)
            await self._client.delete_session(session.id)
        await self._forget(request.session_id)
        return {}

    async def _set(self, request: schema.SetSessionConfigOptionSelectRequest) -> Json:
        thread = self._thread(request.session_id)
        await thread.choose(request.config_id, request.value)
        return {"configOptions": (await thread.options())["configOptions"]}

    async def _set_mode(self, request: schema.SetSessionModeRequest) -> Json:
        await self._thread(request.session_id).choose("permissions", request.mode_id)
        return {}

    async def _prompt(self, request: schema.PromptRequest) -> Json:
        ended = await self._thread(request.session_id).prompt(*read_prompt(request.prompt))
        return {"stopReason": _STOP_REASONS.get(ended.reason, "end_turn")}

    async def _cancel(self, request: schema.CancelNotification) -> Json:
        if thread := self._threads.get(request.session_id):
            await thread.cancel()
        return {}

    def _thread(self, thread_id: str) -> Thread:
        if thread_id not in self._threads:
            raise RequestError.session_not_found(thread_id)
        return self._threads[thread_id]

    async def _forget(self, thread_id: str) -> None:
        if thread := self._threads.pop(thread_id, None):
            await thread.close()


def _info(session: v1.Session) -> Json:
    return {
        "sessionId": thread_id_of(session),
        "cwd": session.cwd,
        "title": session.title,
        "updatedAt": session.update_time.ToJsonString(),
    }
