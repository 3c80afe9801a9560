"""Counts what one turn spends, and says when it must stop."""

from collections import defaultdict
from collections.abc import Callable

from omniloop import v1
from omniloop.kit.session_log import SessionLog
from omniloop.usage import total_tokens


class Meter:
    """Follows a turn and the subagents that it starts. `stop` is told the reason."""

    def __init__(
        self, budget: v1.Budget, log: SessionLog, stop: Callable[[v1.TurnEnded], None]
    ) -> None:
        self._budget = budget
        self._log = log
        self._stop = stop
        self._turn_ids: set[str] = set()
        self._replies: set[str] = set()
        self._steps: set[str] = set()
        self._open_calls: defaultdict[str, set[str]] = defaultdict(set)
        self._tokens_of_ended_turns = 0

    def admit_step(self) -> bool:
        """The agent is about to call its model. Stops the turn if it may not."""
        if 0 < self._budget.max_steps <= len(self._steps):
            reason = v1.TURN_END_REASON_STEP_BUDGET
        elif 0 < self._budget.max_tokens <= self._tokens():
            reason = v1.TURN_END_REASON_TOKEN_BUDGET
        else:
            return True
        self._stop(v1.TurnEnded(reason=reason))
        return False

    def observe(self, event: v1.Event) -> None:
        """Takes each event of the session and of its subagents."""
        kind = event.WhichOneof("kind")
        if kind == "turn_started":
            self._turn_ids.add(event.turn_id)
        elif event.turn_id not in self._turn_ids:
            return
        elif kind == "chunk":
            self._reply_seen(event.turn_id, event.chunk.message_id)
        elif kind == "message":
            self._message(event.turn_id, event.message)
        elif kind == "attempt_discarded":
            self._steps.discard(event.attempt_discarded.message_id)
        elif kind == "turn_ended":
            self._tokens_of_ended_turns += total_tokens(event.turn_ended.usage)

    def _message(self, turn_id: str, message: v1.Message) -> None:
        open_calls = self._open_calls[turn_id]
        if message.role == v1.ROLE_TOOL:
            open_calls.discard(message.tool_call_id)
            if not open_calls and not message.outcome_unknown:
                self.admit_step()
        elif message.source.kind == "model":
            self._reply_seen(turn_id, message.id)
            open_calls.update(b.tool_call.id for b in message.content if b.HasField("tool_call"))

    def _reply_seen(self, turn_id: str, message_id: str) -> None:
        if message_id not in self._replies:
            self._replies.add(message_id)
            # While a call is open, a "reply" is that tool calling others. No model was called.
            if not self._open_calls[turn_id]:
                self.admit_step()
                self._steps.add(message_id)

    def _tokens(self) -> int:
        transcripts = (self._log.main, *self._log.subagents.values())
        running = (each for each in transcripts if each.turn and each.turn.id in self._turn_ids)
        return self._tokens_of_ended_turns + sum(total_tokens(each.usage) for each in running)
