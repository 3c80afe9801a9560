"""Leaves out of a log the streamed pieces that its finished messages repeat."""

from collections.abc import Sequence
from contextlib import closing

from omniloop import v1
from router_service.store import Tables, TurnState

_PIECES = ("chunk", "tool_output")


class Condenser:
    """Picks from the events up to `end`. It keeps every event after that."""

    def __init__(self, tables: Tables, session_id: str, end: int) -> None:
        self._end = end
        self._open_turn_id = ""
        self._finished_messages: set[str] = set()
        self._finished_calls: set[str] = set()
        # A commit can land between two reads, so the open turn is taken from the last event.
        for last in tables.events.after(session_id, end - 1)[:1] if end else ():
            turn = tables.turns.find(session_id, last.turn_id)
            if turn and (turn.state != TurnState.ENDED or turn.last_seq > end):
                self._open_turn_id = turn.id
                with closing(tables.messages.after(session_id, turn.first_seq)) as messages:
                    for message in (message for seq, message in messages if seq <= end):
                        self._finished_messages.add(message.id)
                        self._finished_calls.add(message.tool_call_id)

    def pick(self, events: Sequence[v1.Event]) -> list[v1.Event]:
        """Returns the events of a batch that a host still needs."""
        return [e for e in events if e.WhichOneof("kind") not in _PIECES or self._is_live(e)]

    def _is_live(self, piece: v1.Event) -> bool:
        if piece.seq > self._end:
            return True
        if piece.turn_id != self._open_turn_id:
            return False
        if piece.HasField("chunk"):
            return piece.chunk.message_id not in self._finished_messages
        return piece.tool_output.tool_call_id not in self._finished_calls
