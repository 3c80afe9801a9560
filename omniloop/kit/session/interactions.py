"""The approvals, questions and tool calls that one session has put to its host."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from omniloop import v1
from omniloop.kit.events import content
from omniloop.kit.events.transcript import Transcript
from omniloop.kit.redaction import Redactor
from omniloop.service.status import CallError, Reason

_NOBODY = v1.InteractionResponse(decision=v1.Decision(message="Nobody is there to answer."))


@dataclass
class _Pending:
    asked: v1.Interaction
    transcript: Transcript
    outcome: asyncio.Future[v1.InteractionResponse | None]


class Interactions:
    """The open interactions. Only their `interaction_resolved` event closes them."""

    def __init__(self, redactor: Redactor) -> None:
        self._clean = redactor.clean
        self._open: dict[str, _Pending] = {}

    def is_open(self, session_id: str, interaction_id: str) -> bool:
        """Whether this one waits, in that session's log."""
        pending = self._open.get(interaction_id)
        return pending is not None and pending.transcript.session_id == session_id

    async def ask(
        self, request: content.Request, call_id: str, places: Sequence[Transcript]
    ) -> v1.InteractionResponse:
        """Asks in the first transcript that is in a turn, and in the next if that turn ends.

        It keeps its id there, so that a host need not run a tool twice.
        """
        if not places:
            return _NOBODY
        asked = content.interaction(request, places[-1].call_id(call_id), self._clean)
        for transcript in places:
            if transcript.turn is None or transcript.verdict:
                continue
            outcome = asyncio.get_running_loop().create_future()
            self._open[asked.id] = _Pending(asked, transcript, outcome)
            transcript.emit(v1.Event(interaction_requested=asked))
            try:
                if (response := await outcome) is not None:
                    assert isinstance(response, v1.InteractionResponse)
                    return response
            finally:
                self._resolve(asked.id, None)
        return _NOBODY

    def respond(self, interaction_id: str, response: v1.InteractionResponse) -> None:
        """Resolves an open interaction, if the response fits it."""
        asked = self._open[interaction_id].asked
        if asked.HasField("approval"):
            if not response.HasField("decision"):
                raise CallError(Reason.INVALID_FIELD, "An approval takes a decision.")
        elif response.HasField("decision") and not response.decision.allow:
            pass  # Anything can be refused.
        elif asked.HasField("host_tool_call"):
            if not response.HasField("tool_result"):
                raise CallError(Reason.INVALID_FIELD, "Give the tool's result, or a refusal.")
        elif not (
            response.HasField("answers")
            and len(response.answers.answers) == len(asked.questions.questions)
        ):
            count = len(asked.questions.questions)
            raise CallError(Reason.INVALID_FIELD, f"Give {count} answer(s), or a refusal.")
        self._resolve(interaction_id, response)

    def on_resolved(self, resolved: v1.InteractionResolved) -> None:
        """Wakes whoever asked. The end of a turn resolves interactions too."""
        pending = self._open.pop(resolved.interaction_id)
        if not pending.outcome.done():
            pending.outcome.set_result(resolved.response if resolved.HasField("response") else None)

    def _resolve(self, interaction_id: str, response: v1.InteractionResponse | None) -> None:
        if pending := self._open.get(interaction_id):
            resolved = v1.InteractionResolved(interaction_id=interaction_id, response=response)
            pending.transcript.emit(v1.Event(interaction_resolved=resolved))
