"""Follows a turn to its end: shows its events, gets its requests answered, cancels it on Ctrl-C."""

import asyncio
import signal
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import asdict

from omniloop import v1
from omniloop.cli.ask import Response
from omniloop.cli.printable import one_line
from omniloop.cli.screen import Screen
from omniloop.client import AsyncClient, AsyncTurn, CallError
from omniloop.service.status import Reason

Ask = Callable[[v1.Interaction], Awaitable[Response]]

# Trying again is safe, as the first response wins.
_TEMPORARY = (Reason.UNREACHABLE, Reason.ENGINE_UNAVAILABLE)
_RETRY_SECONDS = 0.5


class TurnFollower:
    """Holds later events back while a request is being answered, so that it stays on the screen."""

    def __init__(
        self,
        client: AsyncClient,
        turn: AsyncTurn,
        screen: Screen,
        show: Callable[[v1.Event], None],
        ask: Ask | None,
    ) -> None:
        """With no `ask`, interactions are left for another host to answer."""
        self._client = client
        self._turn = turn
        self._screen = screen
        self._show = show
        self._ask = ask
        self._waiting: deque[v1.Event] = deque()
        self._resolved: set[str] = set()
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._cancelling: asyncio.Task[None] | None = None

    @property
    def was_interrupted(self) -> bool:
        """Tells whether Ctrl-C was pressed."""
        return self._cancelling is not None

    async def follow(self) -> v1.TurnEnded:
        """Shows the turn's events as they come, and returns how the turn ended."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._on_interrupt)
        async for event in self._turn:
            self._waiting.append(event)
            if interaction_id := event.interaction_resolved.interaction_id:
                self._resolved.add(interaction_id)
                if answering := self._answering.pop(interaction_id, None):
                    answering.cancel()
                    await asyncio.wait([answering])
            self._catch_up()
        return (await self._turn.result()).ended

    def _catch_up(self) -> None:
        while self._waiting and not self._answering:
            event = self._waiting.popleft()
            self._show(event)
            interaction = event.interaction_requested
            if self._ask and interaction.id and interaction.id not in self._resolved:
                answering = asyncio.create_task(self._answer(self._ask, interaction))
                self._answering[interaction.id] = answering

    async def _answer(self, ask: Ask, interaction: v1.Interaction) -> None:
        response = asdict(await ask(interaction))
        while True:
            try:
                return await self._client.respond(self._turn.session_id, interaction.id, **response)
            except CallError as error:
                if error.reason == Reason.INTERACTION_NOT_OPEN:
                    return None
                if error.reason not in _TEMPORARY:
                    self._screen.note((one_line(str(error)), "bad"))
                    response = asdict(await ask(interaction))
            await asyncio.sleep(_RETRY_SECONDS)

    def _on_interrupt(self) -> None:
        asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
        self._screen.note(("Cancelling. Press Ctrl-C again to leave without waiting.", "warning"))
        self._cancelling = asyncio.create_task(self._cancel())

    async def _cancel(self) -> None:
        try:
            await self._client.cancel(self._turn.session_id, turn_id=self._turn.id)
        except CallError as error:
            self._screen.note((one_line(f"Could not cancel: {error}"), "bad"))
