"""Typed results: asking for one, and checking what came.

The engines' own structured output is not used. Two have none, Codex's takes only a strict subset
of JSON Schema and checks nothing, and Claude Code's reports success without a value.
"""

import re

from omniloop import v1
from omniloop.content.schemas import Schema, json_text
from omniloop.failures import Code, failed

MAX_CORRECTIONS = 2

_FENCE = re.compile(r"^[ \t]*```[^\n`]*$", re.MULTILINE)
_REQUEST = (
    "When you have finished, make your last message one JSON value and nothing else. "
    "It must fit this JSON Schema:\n{schema}"
)


class ResultCheck:
    """For one turn. Give it each of the turn's messages."""

    def __init__(self, schema_text: str) -> None:
        self._schema = Schema(schema_text)
        self._answer = self._judged = ""
        self._corrections = 0
        self.request = _REQUEST.format(schema=json_text(self._schema.document))
        """What to tell the model after the prompt."""
        self.checkpoint = ""
        """Where the engine can fork after the latest answer that did not fit."""

    def observe(self, message: v1.Message) -> None:
        """Only the very last message counts: an earlier value may have been overtaken."""
        is_reply = message.role == v1.ROLE_ASSISTANT and not message.interrupted
        self._answer = "".join(block.text for block in message.content) if is_reply else ""

    def judge(self) -> v1.TurnEnded | None:
        """The agent has finished. Returns the turn's end, if its answer fits."""
        self._judged = _json_in(self._answer)
        if result := self._schema.checked(self._judged):
            return v1.TurnEnded(reason=v1.TURN_END_REASON_COMPLETED, result=result)
        return None

    async def objection(self) -> v1.TurnEnded | str:
        """For an answer that did not fit: a correction for the model, or at last a failure."""
        why = await self._schema.why_not(self._judged)
        if self._corrections == MAX_CORRECTIONS:
            words = f"After {MAX_CORRECTIONS} corrections, the model's answer {why}."
            return failed(Code.INVALID_RESULT, words)
        self._corrections += 1
        return f"Your last message {why}.\n\n{self.request}"


def _json_in(answer: str) -> str:
    """The last fenced block, if there is one. No line of JSON can look like a fence."""
    parts = _FENCE.split(answer.replace("\r\n", "\n"))
    return parts[-2] if len(parts) > 2 else answer
