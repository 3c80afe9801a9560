"""Keeps track of the turns that a session has taken on, until each has ended or been refused."""

import asyncio
from collections.abc import Callable, Iterator

from omniloop import v1
from omniloop.content.ids import RecentIds
from omniloop.failures import CANCELLED
from omniloop.kit import reports
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.events.transcript import Transcript
from omniloop.kit.session import phases
from omniloop.kit.session.phases import Phase, Trigger
from omniloop.kit.session.turn import TakenTurn

_REMEMBERED_TURNS = 16


class Turns:
    """Moves the session's own turns as the log, the engine and the router's orders require."""

    def __init__(self, transcript: Transcript, outbox: Outbox) -> None:
        self.current: TakenTurn | None = None
        """The turn that is open in the log."""
        self._transcript = transcript
        self._outbox = outbox
        self._by_id: dict[str, TakenTurn] = {}
        self._waiting: dict[str, asyncio.Task[None]] = {}
        """The task that will begin each queued turn."""
        self._ended_ids = RecentIds(_REMEMBERED_TURNS)

    def __iter__(self) -> Iterator[TakenTurn]:
        return iter(list(self._by_id.values()))

    def __len__(self) -> int:
        return len(self._by_id)

    @property
    def expects_end(self) -> bool:
        """Whether to believe the engine if it reports the end of a turn now."""
        return self.current is None or self.current.phase in phases.WITH_ENGINE

    def get(self, turn_id: str) -> TakenTurn | None:
        """Returns the turn, unless it has ended or was never taken."""
        return self._by_id.get(turn_id)

    def knows(self, turn_id: str) -> bool:
        """Tells whether this process has the turn, or has ended it lately."""
        return turn_id in self._by_id or turn_id in self._ended_ids

    def queue(self, turn_id: str, start: Callable[[TakenTurn], asyncio.Task[None]]) -> None:
        """Takes on a prompt. The task that `start` makes is cancelled if the turn is refused."""
        turn = self._by_id[turn_id] = TakenTurn(turn_id, phases.PROMPTED_START)
        self._waiting[turn_id] = start(turn)

    def stop(self, turn_id: str, verdict: v1.TurnEnded = CANCELLED) -> None:
        """Has a turn end with this verdict, or refuses it if it is queued. The first stop wins."""
        turn = self._by_id.get(turn_id)
        if turn is None or turn.phase in phases.STOPPED_OR_FINAL:
            return
        turn.advance(Trigger.STOP)
        if turn.phase is Phase.REFUSED:
            del self._by_id[turn_id]
            self._waiting.pop(turn_id).cancel()
            self._outbox.add(v1.OutboxEntry(turn_refused=turn_id), self._transcript.session_id)
        else:
            self._transcript.verdict = verdict

    async def until_none_is_open(self) -> None:
        """Waits until the log is between turns."""
        while self.current:
            await self.current.reaches(phases.FINAL)

    def on_started(self, turn_id: str) -> TakenTurn:
        """Notes that the log has a turn's start, and returns that turn."""
        if self._waiting.pop(turn_id, None):
            self._by_id[turn_id].advance(Trigger.BEGIN)
        else:
            self._by_id[turn_id] = TakenTurn(turn_id, phases.UNPROMPTED_START)
        self.current = self._by_id[turn_id]
        return self.current

    def on_message(self, message: v1.Message) -> None:
        """Notes a message of the open turn, which may be its typed result."""
        if self.current and self.current.result_check:
            self.current.result_check.observe(message)

    def on_ended(self, turn_id: str) -> None:
        """Notes that the log has a turn's end."""
        self.current = None
        self._ended_ids.add(turn_id)
        self._by_id.pop(turn_id).advance(Trigger.END)

    def on_done(self, done: reports.TurnDone) -> None:
        """Ends the open turn, unless its answer breaks its schema and must be corrected."""
        turn = self.current
        if turn and turn.result_check and done.outcome == "completed" and _may_misfit(turn):
            # This logs the answer, which can spend the last of a budget and so stop the turn.
            self._transcript.apply(reports.ReplyDone())
            if completed := turn.result_check.judge():
                self._transcript.end(completed, done.checkpoint)
                return
            if _may_misfit(turn):
                turn.result_check.checkpoint = done.checkpoint
                turn.advance(Trigger.MISFIT)
                return
        self._transcript.apply(done)


def _may_misfit(turn: TakenTurn) -> bool:
    return phases.allows(turn.phase, Trigger.MISFIT)
