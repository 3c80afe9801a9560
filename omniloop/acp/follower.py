"""Shows an editor all that happens in a session, whichever host has prompted it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from acp import RequestError

from omniloop import v1
from omniloop.acp.updates import Json, Updates, said
from omniloop.client import AsyncClient, CallError
from omniloop.client.deciders import refusal
from omniloop.client.turn import describe_end
from omniloop.errors import OmniloopError
from omniloop.service.tasks import Tasks

_EDITOR_FAILED = "The user's editor could not ask them."


@dataclass(frozen=True)
class Editor:
    """The editor's side of one session."""

    show: Callable[[Json], Awaitable[None]]
    answer: Callable[[v1.Interaction], Awaitable[v1.InteractionResponse | None]]
    """It gives None for what another host is to answer."""


class Follower:
    """Reads one log. The prompts of this editor wait here for their turns to end."""

    def __init__(self, client: AsyncClient, session: v1.Session, editor: Editor) -> None:
        self.session_id = session.id
        self.updates = Updates(session.cwd)
        self._client = client
        self._editor = editor
        self._seq = session.last_seq
        self._tasks = Tasks()
        self._reading: asyncio.Task[None] | None = None
        self._prompting = asyncio.Lock()
        self._own_turns: dict[str, asyncio.Future[v1.TurnEnded]] = {}
        self._unasked: dict[str, v1.Interaction] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._key_source = ""

    async def catch_up(self, *, replays: bool) -> None:
        """Reads the log from its start, to show it or only to find what waits for an answer."""
        async for event in self._client.watch(self.session_id, condensed=True):
            await self._take([event], is_shown=replays)

    def follow(self) -> None:
        """Goes on from the cursor, unless it is doing so."""
        if self._reading is None or self._reading.done():
            self._reading = self._tasks.spawn(self._read())

    async def prompt(self, text: str, images: Sequence[bytes]) -> asyncio.Future[v1.TurnEnded]:
        """Starts a turn. The future is done once the editor has been shown all of it."""
        async with self._prompting:
            turn = await self._client.prompt(self.session_id, text, images=images)
            turn.close()
            end = self._own_turns[turn.id] = asyncio.Future()
        self.follow()
        return end

    def describe(self, ended: v1.TurnEnded) -> str:
        """Says how a turn ended, and for a refused key, where that is set."""
        return f"{describe_end(ended)} {self._key_source * (ended.failure.code == 'AUTH')}".strip()

    async def close(self) -> None:
        """Stops reading. The turns go on."""
        await self._tasks.cancel()

    async def _read(self) -> None:
        problem = OmniloopError("The session has been deleted or closed.")
        try:
            self._ask_all()
            async for batch in self._client.watch_many({self.session_id: self._seq}):
                if batch.gone_id:
                    break
                await self._take(batch.events, is_shown=True)
                self._ask_all()
        except OmniloopError as error:
            problem = error
        except ConnectionError:
            pass  # The editor has gone.
        finally:
            while self._own_turns:
                end = self._own_turns.popitem()[1]
                end.set_exception(problem)
                end.exception()  # Its prompt may have stopped waiting.

    async def _take(self, events: Sequence[v1.Event], *, is_shown: bool) -> None:
        if self._prompting.locked():  # These may be of a turn that has no name here yet.
            async with self._prompting:
                pass
        start = 0
        for place, event in enumerate(events, 1):
            self._note(event)
            if place == len(events) or event.HasField("turn_ended"):
                if is_shown:
                    await self._show(events[start:place])
                start, self._seq = place, event.seq

    async def _show(self, events: Sequence[v1.Event]) -> None:
        """The events are of one turn, or come before it."""
        for update in self.updates.of_all([it for it in events if not self._is_own_prompt(it)]):
            await self._editor.show(update)
        if (last := events[-1]).HasField("turn_ended"):
            end = self._own_turns.pop(last.turn_id, None)
            if end:
                end.set_result(last.turn_ended)
            elif last.turn_ended.HasField("failure"):
                await self._editor.show(said(self.describe(last.turn_ended)))

    def _is_own_prompt(self, event: v1.Event) -> bool:
        return event.message.source.kind == "user" and event.turn_id in self._own_turns

    def _note(self, event: v1.Event) -> None:
        match event.WhichOneof("kind"):
            case "interaction_requested":
                self._unasked[event.interaction_requested.id] = event.interaction_requested
            case "interaction_resolved":
                self._unasked.pop(event.interaction_resolved.interaction_id, None)
                if task := self._asking.pop(event.interaction_resolved.interaction_id, None):
                    task.cancel()
            case "route_selected":
                self._key_source = event.route_selected.key_source

    def _ask_all(self) -> None:
        for asked in self._unasked.values():
            self._asking[asked.id] = self._tasks.spawn(self._ask(asked))
        self._unasked.clear()

    async def _ask(self, asked: v1.Interaction) -> None:
        try:
            response = await self._editor.answer(asked)
        except ConnectionError:
            return  # It still waits, for the console or for the editor's return.
        except RequestError:
            response = refusal(_EDITOR_FAILED)
        if not response:
            return
        try:
            await self._client.deliver(self.session_id, asked.id, response)
        except CallError as error:  # The turn must not wait for an answer that will never come.
            await self._client.deliver(self.session_id, asked.id, refusal(str(error)))
