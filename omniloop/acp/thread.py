"""One conversation in an editor, and the session behind it.

A thread gets its session at its first prompt, so its engine can be chosen until then, and an
editor's empty panel leaves nothing behind. The session has the thread's id in a label and its key.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from acp import RequestError
from acp.connection import Connection

from omniloop import v1
from omniloop.acp import asking
from omniloop.acp.choices import Catalogue, Choices
from omniloop.acp.editor_tools import EditorTools
from omniloop.acp.follower import Editor, Follower
from omniloop.acp.updates import Json, said
from omniloop.capabilities import Capability
from omniloop.client import AsyncClient, CallError
from omniloop.errors import OmniloopError
from omniloop.service.status import Reason
from omniloop.service.tasks import Tasks

_LABEL = "acp"
_KEY_PREFIX = "acp:"


@dataclass(frozen=True)
class Setup:
    """What the command line says."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of `create_session`."""
    editor_servers: Sequence[str] = ()
    """The names of the editor's MCP servers that may run. "all" stands for each."""
    start_engine: Callable[[str], object] = lambda _: None
    """It blocks until an engine serves, or has failed to."""
    warning: str = ""
    """Each thread shows this once."""


@dataclass
class Shared:
    """What the threads of one editor share."""

    client: AsyncClient
    connection: Connection
    setup: Setup
    has_forms: bool = False


def thread_id_of(session: v1.Session) -> str:
    """Returns the id by which editors know a session."""
    is_ours = session.key == _KEY_PREFIX + session.labels.get(_LABEL, "")
    return session.labels[_LABEL] if is_ours else session.id


async def find_session(client: AsyncClient, thread_id: str) -> v1.Session:
    """Returns a thread's session. One that was handed off and archived stands for its successor."""
    try:
        session = await client.get_session(thread_id)
    except CallError as error:
        if error.reason != Reason.SESSION_NOT_FOUND:
            raise
        labelled = client.list_sessions(labels={_LABEL: thread_id}, with_archived=True)
        if not (found := [it async for it in labelled if thread_id_of(it) == thread_id]):
            raise RequestError.session_not_found(thread_id) from None
        session = found[0]
    while session.archived:
        children = client.list_sessions(parent_id=session.id, with_archived=True)
        if not (found := [it async for it in children if it.relation == v1.RELATION_HAND_OFF]):
            break
        session = found[0]
    return session


class Thread:
    """Holds nothing that the router has, once there is a session."""

    def __init__(self, shared: Shared, thread_id: str, cwd: str, choices: Choices) -> None:
        self.id = thread_id
        self._shared = shared
        self._client = shared.client
        self._cwd = cwd
        self._choices = choices
        self._tasks = Tasks()
        self._tools = EditorTools(self._tasks)
        self._server_names: list[str] = []
        self._remarks = [shared.setup.warning] if shared.setup.warning else []
        self._follower: Follower | None = None
        self._changing = asyncio.Lock()
        self._context_window = 0

    @property
    def session_id(self) -> str:
        """Gives the session's id, or "" before the first prompt."""
        return self._follower.session_id if self._follower else ""

    async def add_servers(self, servers: Sequence[Any]) -> None:
        """Takes the editor's MCP servers. The router's own of the same name comes first."""
        configured = {it.name for it in await self._client.list_mcp_servers()} if servers else ()
        allowed = self._shared.setup.editor_servers
        for server in servers:
            if server.name in configured:
                self._server_names.append(server.name)
            elif "all" not in allowed and server.name not in allowed:
                self._remarks.append(
                    f"The editor's MCP server {server.name} is left out. To allow it, start "
                    f"`omniloop acp` with --editor-mcp {server.name}"
                )
            elif problem := await self._tools.connect(server, self._cwd):
                self._remarks.append(problem)

    async def resume(self, session: v1.Session, *, replays: bool) -> None:
        """Takes up a session that exists, with this editor's tools."""
        await asyncio.to_thread(self._shared.setup.start_engine, session.engine)
        if _LABEL in session.labels:  # What another host's session has is not ours to change.
            servers, tools = await self._usable_tools(session.engine)
            names = list(dict.fromkeys([*session.mcp_servers, *servers]))
            if (names, tools) != (list(session.mcp_servers), list(session.tools)):
                await self._client.update_session(session.id, mcp_servers=names, tools=tools)
        follower = await self._attach(session)
        if replays or session.open_interaction_count:
            await follower.catch_up(replays=replays)

    def begin(self) -> None:
        """Starts to send what may come only after the editor has been told of the thread."""
        self._tasks.spawn(self._announce_commands())
        if self._follower:
            self._follower.follow()

    async def options(self) -> Json:
        """Returns the config options, as they are now."""
        return (await self._catalogue()).options(self._choices)

    async def choose(self, option: str, value: str) -> None:
        """Changes an option. Another engine takes a session over by a hand-off."""
        async with self._changing:
            if option == "engine":
                await asyncio.to_thread(self._shared.setup.start_engine, value)
            chosen = (await self._catalogue()).changed(self._choices, option, value)
            is_new_engine = chosen.engine != self._choices.engine
            if self.session_id and is_new_engine:
                await self._hand_off(chosen)
            elif self.session_id and option != "engine":
                changes = chosen.arguments(option)
                if (
                    await self._client.update_session(self.session_id, **changes)
                ).unchanged_turn_id:
                    await self._show(said("The change holds once the running turn ends."))
            self._choices = chosen
        if is_new_engine:
            self.begin()

    async def prompt(self, text: str, images: Sequence[bytes]) -> v1.TurnEnded:
        """Runs a turn, and returns once the editor has seen all of it. It raises if that fails."""
        async with self._changing:  # So that no cancel overtakes it.
            follower = self._follower or await self._attach(await self._create())
            while self._remarks:
                await self._show(said(self._remarks.pop(0)))
            follower.updates.context_window = self._context_window
            end = await follower.prompt(text, images)
        ended = await asyncio.shield(end)
        if ended.HasField("failure"):
            raise OmniloopError(follower.describe(ended))
        return ended

    async def cancel(self) -> None:
        """Stops the running turn, and those that are queued."""
        async with self._changing:
            if self.session_id:
                await self._client.cancel(self.session_id)

    async def close(self) -> None:
        """Lets go of the session, whose turns go on."""
        await self._tasks.cancel()
        if self._follower:
            await self._follower.close()

    async def _catalogue(self) -> Catalogue:
        client = self._client
        if self.session_id:  # Another host may have changed it.
            self._choices = Choices.of(await client.get_session(self.session_id))
        catalogue = Catalogue(await client.list_engines(), await client.list_models())
        self._context_window = catalogue.context_window(self._choices.model)
        return catalogue

    async def _create(self) -> v1.Session:
        setup = self._shared.setup
        await asyncio.to_thread(setup.start_engine, self._choices.engine)
        arguments = {"approvals": "ask", "safe_defaults": True, **setup.defaults}
        arguments |= self._choices.arguments()
        servers, tools = await self._usable_tools(self._choices.engine)
        names = dict.fromkeys([*arguments.pop("mcp_servers", ()), *servers])
        session = await self._client.create_session(
            cwd=self._cwd,
            key=_KEY_PREFIX + self.id,
            labels={_LABEL: self.id},
            tools=tools,
            mcp_servers=list(names),
            **arguments,
        )
        self._remarks += filter(None, [session.route_problem])
        return session

    async def _usable_tools(self, engine_id: str) -> tuple[list[str], list[v1.HostTool]]:
        """Returns those of the editor's servers and tools that the engine can be given."""
        wanted = (self._server_names, self._tools.declarations)
        if not any(wanted):
            return wanted
        engines = await self._client.list_engines()
        able = [it for e in engines if e.id == engine_id for it in e.description.capabilities]
        usable = (wanted[0] * (Capability.MCP in able), wanted[1] * (Capability.HOST_TOOLS in able))
        if usable != wanted:
            self._remarks.append(f"{engine_id} cannot take the editor's MCP servers.")
        return usable

    async def _hand_off(self, chosen: Choices) -> None:
        source = await self._client.get_session(self.session_id)
        if source.running_turn_id or source.queued_turn_ids:
            raise OmniloopError("Stop the running turn before you change the engine.")
        changes = chosen.arguments("engine", "model", "effort")
        if source.last_seq:
            successor = await self._client.hand_off_session(source.id, **changes)
            await self._client.update_session(source.id, archived=True)
            await self._attach(successor)
        elif self._follower:  # Its first prompt was refused, so it has nothing to hand off.
            await self._client.delete_session(source.id)
            await self._follower.close()
            self._follower = None

    async def _attach(self, session: v1.Session) -> Follower:
        if self._follower:
            await self._follower.close()
        self._follower = Follower(self._client, session, Editor(self._show, self._answer))
        return self._follower

    async def _announce_commands(self) -> None:
        client, trust = self._client, self._shared.setup.defaults.get("trust_workspace")
        commands: Sequence[v1.Command] = ()
        with suppress(CallError):  # The first prompt will say what is wrong with the engine.
            if self.session_id:
                commands = (await client.list_commands(self.session_id)).commands
            else:
                chosen = self._choices.arguments("engine", "model")
                commands = await client.preview_commands(self._cwd, trust_workspace=trust, **chosen)
        listed = [
            {"name": it.name, "description": it.description}
            | ({"input": {"hint": it.argument_hint}} if it.argument_hint else {})
            for it in commands
        ]
        with suppress(ConnectionError):
            await self._show(
                {"sessionUpdate": "available_commands_update", "availableCommands": listed}
            )

    async def _show(self, update: Json) -> None:
        params = {"sessionId": self.id, "update": update}
        await self._shared.connection.send_notification("session/update", params)

    async def _request(self, method: str, params: Json) -> Any:
        return await self._shared.connection.send_request(method, {"sessionId": self.id, **params})

    async def _answer(self, asked: v1.Interaction) -> v1.InteractionResponse | None:
        if not asked.HasField("host_tool_call"):
            return await asking.ask(self._request, asked, has_forms=self._shared.has_forms)
        call = asked.host_tool_call
        return await self._tools.call(call) if call.name in self._tools else None
