"""Puts approvals and questions to a host's functions, and turns what they return into responses."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from omniloop import v1
from omniloop.client import arguments

Verdict = bool | str | v1.Decision
OnApproval = Callable[[v1.Approval], Verdict | Awaitable[Verdict]]
"""Only True or a `Decision` can allow. A string refuses, and the model is told it."""

Reply = str | Sequence[str] | None
OnQuestion = Callable[[v1.Question], Reply | Awaitable[Reply]]
"""It returns the answer, or the labels of several choices. None declines."""

Invoke = Callable[[Callable[[Any], Any], Any], Awaitable[Any]]


@dataclass(frozen=True)
class Deciders:
    """A host that gives one function has the other kind of request refused, so no turn hangs."""

    on_approval: OnApproval | None = None
    on_question: OnQuestion | None = None

    def take(self, asked: v1.Interaction) -> bool:
        """Tells whether they are to answer this."""
        is_for_a_person = asked.HasField("approval") or asked.HasField("questions")
        return is_for_a_person and bool(self.on_approval or self.on_question)

    async def response_to(self, asked: v1.Interaction, invoke: Invoke) -> v1.InteractionResponse:
        """Calls the fitting function, through `invoke`."""
        if asked.HasField("approval") and self.on_approval:
            verdict = await invoke(self.on_approval, asked.approval)
            if isinstance(verdict, v1.Decision):
                return v1.InteractionResponse(decision=verdict)
            words = verdict if isinstance(verdict, str) else ""
            return arguments.response(verdict is True, words, None, None, False)
        if asked.HasField("questions") and self.on_question:
            answers = []
            for question in asked.questions.questions:
                if (answer := await invoke(self.on_question, question)) is None:
                    return refusal("")
                answers.append(answer)
            return arguments.response(None, "", answers, None, False)
        return refusal("Nobody is there to answer.")


def refusal(words: str) -> v1.InteractionResponse:
    """Returns the response that refuses any request."""
    return v1.InteractionResponse(decision=v1.Decision(message=words))
