"""A turn that this process has taken on."""

import asyncio
from collections.abc import Container

from omniloop.kit.session.phases import PROMPTED_START, Phase, Trigger, next_phase
from omniloop.kit.session.results import ResultCheck


class TakenTurn:
    """Holds one turn's phase, and lets tasks wait for it to change."""

    def __init__(self, turn_id: str, first_phase: Phase) -> None:
        self.id = turn_id
        self.phase = first_phase
        self.result_check: ResultCheck | None = None
        self.steers: dict[str, asyncio.Task[None]] = {}
        """The steers by message id, so that a repeated call gets the first one's outcome."""
        self._history = [first_phase]
        self._moved = asyncio.Event()

    @property
    def is_prompted(self) -> bool:
        """Whether the router handed the turn over. Otherwise the engine began it."""
        return self._history[0] is PROMPTED_START

    def has_been(self, phase: Phase) -> bool:
        """Tells whether the turn is in this phase, or has passed through it."""
        return phase in self._history

    def advance(self, trigger: Trigger) -> None:
        """Moves the turn as the table says. Nothing else changes its phase."""
        self.phase = next_phase(self.phase, trigger)
        self._history.append(self.phase)
        self._moved.set()
        self._moved.clear()

    async def reaches(self, phases: Container[Phase]) -> Phase:
        """Waits until the turn is in one of these phases, and returns that phase."""
        while self.phase not in phases:
            await self._moved.wait()
        return self.phase
