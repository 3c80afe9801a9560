"""Sees that an open turn ends, even if its engine falls silent or ignores an interrupt."""

import asyncio
from contextlib import suppress

import structlog

from omniloop.config import EngineConfig
from omniloop.failures import CANCELLED, Code, failed
from omniloop.kit.events.transcript import Transcript
from omniloop.kit.session import phases
from omniloop.kit.session.connector import Connector
from omniloop.kit.session.phases import Phase
from omniloop.kit.session.turn import TakenTurn
from omniloop.kit.session.turns import Turns

log = structlog.get_logger()


class Supervision:
    """Applies `stall_seconds` and `cancel_seconds` to one session's turns."""

    def __init__(
        self, config: EngineConfig, transcript: Transcript, turns: Turns, connector: Connector
    ) -> None:
        self._config = config
        self._transcript = transcript
        self._turns = turns
        self._connector = connector

    async def see_to_end(self, turn: TakenTurn) -> None:
        """Returns when the turn has ended. If the turn is stopped, this is what ends it."""
        await self._stop_if_stalled(turn)
        if turn.phase not in (Phase.STOPPED_OPENING, Phase.ENDED):
            await self._interrupt(turn)
        if turn.phase is not Phase.ENDED:
            self._transcript.end(CANCELLED)  # The verdict of whoever stopped it takes this place.

    async def _stop_if_stalled(self, turn: TakenTurn) -> None:
        loop, patience = asyncio.get_running_loop(), self._config.stall_seconds
        waiting_since = loop.time()
        while turn.phase not in phases.STOPPED_OR_FINAL:
            connection, logged = self._connector.latest, self._transcript.turn
            deadline = max(waiting_since, connection.heard_at if connection else 0) + patience
            if loop.time() < deadline:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await turn.reaches(phases.STOPPED_OR_FINAL)
            elif logged and (logged.open_calls or logged.open_interactions):
                waiting_since = loop.time()  # A tool or a person may take as long as they like.
            else:
                message = f"The engine was silent for {patience:g} s."
                self._turns.stop(turn.id, failed(Code.STALLED, message))

    async def _interrupt(self, turn: TakenTurn) -> None:
        connection = self._connector.latest
        assert connection
        try:
            async with asyncio.timeout(self._config.cancel_seconds):
                if await turn.reaches({Phase.INTERRUPTING, Phase.ENDED}) is Phase.INTERRUPTING:
                    await connection.interrupt()
                    await turn.reaches(phases.FINAL)
        except Exception as error:
            session_id = self._transcript.session_id
            log.warning(
                "interrupt_ignored", session_id=session_id, turn_id=turn.id, why=repr(error)
            )
            connection.begin_close(gently=False)
            await connection.closed()
