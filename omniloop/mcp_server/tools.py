"""Defines the tools. Their docstrings are what the calling model reads."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from omniloop import v1
from omniloop.client import AsyncClient, TurnTimeoutError
from omniloop.client.turn import describe_end
from omniloop.content.text import capped
from omniloop.errors import OmniloopError
from omniloop.limits import KIB
from omniloop.mcp_server.grant import Grant
from omniloop.vocabulary import Sandbox

_MAX_TEXT_BYTES = 80 * KIB
_DEFAULT_WAIT_SECONDS = 50  # Many clients give a call a minute.
_INSTRUCTIONS = (
    "Gives a task to another coding agent, such as a review or a second opinion. Call "
    "start_session, and then wait until the session has answered."
)

Json = dict[str, Any]


class _Tools:
    """A caller can reach only the sessions that this process has started."""

    def __init__(self, client: AsyncClient, grant: Grant, start_engine: Callable[[str], object]):
        self._client = client
        self._grant = grant
        self._start_engine = start_engine
        self._sessions: set[str] = set()
        self._turns = 0
        self._starting = asyncio.Lock()

    async def list_engines(self) -> Json:
        """Lists the engines that a session can run on, and the models of each."""
        grant, models = self._grant, await self._client.list_models()
        return {
            engine.id: {
                "problem": engine.problem.message,
                "models": grant.models or [it.id for it in models if engine.id in it.engines],
            }
            for engine in await self._client.list_engines()
            if engine.id in grant.engines or not grant.engines
        }

    async def start_session(
        self,
        prompt: Annotated[str, Field(description="The whole task. The agent knows nothing else.")],
        engine: Annotated[str, Field(description="One of list_engines.")] = "",
        model: Annotated[str, Field(description="One of that engine's models.")] = "",
        folder: Annotated[str, Field(description="A folder in the workspace.")] = ".",
        writes: Annotated[bool, Field(description="Let it change files.")] = False,
        worktree: Annotated[bool, Field(description="Work in a copy of the files.")] = False,
    ) -> Json:
        """Gives a task to a new session of a coding agent, and returns at once with its id."""
        client, grant = self._client, self._grant
        arguments = grant.arguments(engine, model, folder, writes=writes)
        if worktree and grant.sandbox is Sandbox.READ_ONLY:
            raise OmniloopError("A worktree adds a branch, and this server may not write.")
        async with self._starting:
            if len(self._sessions) >= grant.max_sessions:
                raise OmniloopError(f"This server starts {grant.max_sessions} sessions at most.")
            self._require_a_turn()
            chosen = arguments["engine"] or (await client.get_settings()).default_engine
            await asyncio.to_thread(self._start_engine, chosen)
            copy = v1.WorktreeOptions(uncommitted=True) if worktree else False
            session = await client.create_session(
                labels={"host": "mcp"}, worktree=copy, **arguments
            )
            try:
                await self._prompt(session.id, prompt)
            except OmniloopError:
                await client.delete_session(session.id, force=True)
                raise
        return {"session_id": session.id, "engine": session.engine, "model": session.model}

    async def send_message(self, session_id: str, prompt: str) -> Json:
        """Gives a session its next prompt, and returns at once."""
        async with self._starting:
            self._require_a_turn()
            await self._prompt(self._own(session_id), prompt)
        return {"state": "running"}

    async def wait(
        self,
        session_id: str,
        timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = _DEFAULT_WAIT_SECONDS,
    ) -> Json:
        """Waits for a session's answer to its last prompt. If it is still running, call again."""
        latest = await self._client.get_turn(self._own(session_id))
        if not latest.last_seq:
            turn = await self._client.attach(session_id, latest.id)
            with suppress(TurnTimeoutError):
                await turn.result(timeout_seconds)
            latest = await self._client.get_turn(session_id, latest.id)
        if not latest.last_seq:
            return {"state": "running"}
        is_complete = latest.ended.reason == v1.TURN_END_REASON_COMPLETED
        return {
            "state": "completed" if is_complete else describe_end(latest.ended),
            "answer": capped(latest.text, _MAX_TEXT_BYTES),
            "changed_files": [file.path for file in latest.ended.change.files],
        }

    async def read_diff(
        self,
        session_id: str,
        path: Annotated[str, Field(description="Only this file or folder.")] = "",
    ) -> str:
        """Returns all that a session has changed, as a patch."""
        diff = await self._client.get_diff(self._own(session_id), paths=[path] if path else ())
        return capped(diff.patch.decode(errors="replace"), _MAX_TEXT_BYTES) or "Nothing changed."

    async def cancel(self, session_id: str) -> Json:
        """Stops what a session is doing."""
        return {"stopped": bool(await self._client.cancel(self._own(session_id)))}

    async def cancel_all(self) -> None:
        for session_id in self._sessions:
            with suppress(OmniloopError):
                await self._client.cancel(session_id)

    async def _prompt(self, session_id: str, text: str) -> None:
        (await self._client.prompt(session_id, text, **self._grant.budget)).close()
        self._sessions.add(session_id)
        self._turns += 1

    def _require_a_turn(self) -> None:
        if self._turns >= self._grant.max_turns:
            raise OmniloopError(f"This server sends {self._grant.max_turns} prompts at most.")

    def _own(self, session_id: str) -> str:
        if session_id not in self._sessions:
            raise OmniloopError("This server has started no session with that id.")
        return session_id


async def serve(client: AsyncClient, grant: Grant, start_engine: Callable[[str], object]) -> None:
    """Serves on stdio. At its end it cancels what still runs, since nobody would read that."""
    tools = _Tools(client, grant, start_engine)
    server = MCPServer(
        "omniloop", instructions=_INSTRUCTIONS, version=version("omniloop"), log_level="WARNING"
    )
    reading = ToolAnnotations(read_only_hint=True)
    for reader in (tools.list_engines, tools.wait, tools.read_diff):
        server.add_tool(_explaining(reader), annotations=reading, structured_output=False)
    for actor in (tools.start_session, tools.send_message, tools.cancel):
        server.add_tool(_explaining(actor), structured_output=False)
    signalled: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signalled.put_nowait, number)

    async def stop_at_a_signal() -> None:
        number = await signalled.get()
        await tools.cancel_all()
        os._exit(128 + number)  # The library's read of stdin cannot be interrupted.

    stopping = asyncio.create_task(stop_at_a_signal())
    try:
        await server.run_stdio_async()
    finally:
        await tools.cancel_all()
        stopping.cancel()


def _explaining(tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """The library shows the model the words of no other kind of error."""

    @wraps(tool)
    async def call(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except OmniloopError as error:
            raise ToolError(str(error)) from None

    return call
