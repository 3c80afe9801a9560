"""The transcripts of a session and of its subagents."""

from collections.abc import Callable
from itertools import islice

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.content.text import capped, head
from omniloop.kit import reports
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.events.transcript import Transcript
from omniloop.kit.redaction import Redactor
from omniloop.limits import MAX_NAME_BYTES, MAX_PROMPT_BYTES

# An engine may resume a subagent that has ended. One that is forgotten gets a new session then.
_MAX_SUBAGENTS = 1000


class SessionLog:
    """Sends each report to the transcript that it is about."""

    def __init__(
        self,
        session_id: str,
        outbox: Outbox,
        redactor: Redactor,
        listener: Callable[[v1.Event], None],
    ) -> None:
        def transcript(logged_id: str) -> Transcript:
            return Transcript(logged_id, session_id, outbox, redactor, listener)

        self.main = transcript(session_id)
        self.subagents: dict[str, Transcript] = {}
        """The subagents by the translator's key, in the order in which they last began."""
        self._new_transcript = transcript
        self._clean = redactor.clean

    @property
    def has_running_subagents(self) -> bool:
        """Whether any subagent is in a turn."""
        return any(subagent.turn for subagent in self.subagents.values())

    def has_subagent_turn(self, turn_id: str) -> bool:
        """Whether a subagent is in this turn."""
        return self.with_turn(turn_id) not in (None, self.main)

    def with_turn(self, turn_id: str) -> Transcript | None:
        """The transcript, the session's own or a subagent's, that is in this turn."""
        everyone = (self.main, *self.subagents.values())
        return next((each for each in everyone if each.turn and each.turn.id == turn_id), None)

    def apply(self, report: reports.Report) -> None:
        """Logs one report."""
        if isinstance(report, reports.InSubagent):
            self._in_subagent(report)
        elif isinstance(report, reports.SubagentBegan):
            self._begin_subagent(report, report.parent_key)
        else:
            self.main.apply(report)

    def end_subagents(self, ended: v1.TurnEnded) -> None:
        """Ends their turns, when the process that ran them is gone."""
        for subagent in self.subagents.values():
            subagent.end(ended)
        self.subagents.clear()

    def _in_subagent(self, wrapped: reports.InSubagent) -> None:
        report = wrapped.report
        if isinstance(report, reports.InSubagent):
            self._in_subagent(report)
        elif isinstance(report, reports.SubagentBegan):
            self._begin_subagent(report, report.parent_key or wrapped.key)
        elif subagent := self.subagents.get(wrapped.key):
            subagent.apply(report)
        else:
            self.main.apply(reports.Native("unknown-subagent", repr(report)))

    def _begin_subagent(self, began: reports.SubagentBegan, parent_key: str | None) -> None:
        subagent = self.subagents.pop(began.key, None)
        if subagent is None:
            self._forget_old_subagents()
            parent = self.main if parent_key is None else self.subagents.get(parent_key, self.main)
            link = v1.SubagentStarted(
                session_id=new_id(),
                tool_call_id=parent.call_id(began.call_id),
                title=head(self._clean(began.title), MAX_NAME_BYTES),
            )
            subagent = self._new_transcript(link.session_id)
            subagent.default_source = self.main.default_source
            parent.emit(v1.Event(subagent_started=link))
        self.subagents[began.key] = subagent
        subagent.apply(reports.TurnBegan())
        if began.prompt:
            task = v1.ContentBlock(text=capped(self._clean(began.prompt), MAX_PROMPT_BYTES))
            subagent.emit(v1.Event(message=grammar.user_message([task], "parent")))

    def _forget_old_subagents(self) -> None:
        surplus = len(self.subagents) + 1 - _MAX_SUBAGENTS
        ended = (key for key, subagent in self.subagents.items() if subagent.turn is None)
        for key in list(islice(ended, max(surplus, 0))):
            del self.subagents[key]
