"""Tells a turn's tool calls apart, even if the provider gave several of them one id, or none."""

from collections import Counter
from dataclasses import dataclass, field, replace

from engine_codex import tools
from omniloop.kit.native import Json
from omniloop.kit.reports import ToolCallDone, ToolResult


@dataclass(eq=False)
class Call:
    """One call that has been reported. No other call of its turn has the id in `report`."""

    native_id: str
    report: ToolCallDone
    is_from_script: bool
    """A script made the call, so it has an item but no record in the rollout."""
    has_failed: bool = False
    item: Json | None = None
    """This is the item with which Codex said that it had started to run the call."""


@dataclass
class _Draft:
    call_id: str
    pieces: list[str] = field(default_factory=list)


class TurnCalls:
    """The calls of one turn. A `native_id` is the id that the provider gave.

    Codex records outputs in the order of the calls, so each output finds its call by that order.
    Items come in any order, so an item finds its call by what the call asked for.
    """

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._drafts: dict[str, list[_Draft]] = {}
        self._calls: dict[str, list[Call]] = {}
        self._unanswered: list[Call] = []
        self._awaiting_output: dict[str, list[Call]] = {}

    def begin_draft(self, native_id: str) -> None:
        """Notes that the model has begun to write a call."""
        self._drafts.setdefault(native_id, []).append(_Draft(self._distinct_id(native_id)))

    def extend_draft(self, native_id: str, text: str) -> str | None:
        """Adds to the call that is being written, and returns its id if there is such a call."""
        if not (drafts := self._drafts.get(native_id)):
            return None
        drafts[-1].pieces.append(text)
        return drafts[-1].call_id

    def drop_drafts(self) -> None:
        """Forgets the calls that a reply began and never finished."""
        self._drafts.clear()

    def add(self, made: ToolCallDone, *, is_from_script: bool = False) -> Call:
        """Notes a finished call, whose `call_id` is still the provider's."""
        native_id = made.call_id
        drafts = self._drafts.get(native_id)
        draft = drafts.pop(0) if drafts else _Draft(self._distinct_id(native_id))
        # Under another key, a draft that differs from the call stays unfinished, and is dropped.
        is_as_drafted = made.arguments.startswith("".join(draft.pieces))
        key = draft.call_id if is_as_drafted else (draft.call_id, "as run")
        call = Call(native_id, replace(made, key=key, call_id=draft.call_id), is_from_script)
        self._calls.setdefault(native_id, []).append(call)
        self._unanswered.append(call)
        self._awaiting_output.setdefault(native_id, []).append(call)
        return call

    def answer(self, call: Call, result: ToolResult) -> ToolResult:
        """Notes that a call has its result, and returns that result under the call's own id."""
        self._unanswered.remove(call)
        return ToolResult(call.report.call_id, result.content, result.is_error or call.has_failed)

    def with_id(self, native_id: str) -> list[Call]:
        """Lists the calls that have this id, from the oldest on."""
        return self._calls.get(native_id, [])

    def unanswered(self, native_id: str | None = None) -> list[Call]:
        """Lists the calls that have no result yet: those with one id, or else all of them."""
        return [call for call in self._unanswered if native_id in (None, call.native_id)]

    def find(self, native_id: str, about: Json) -> Call | None:
        """Returns the unanswered call that an item or a request is about, if only one can be."""
        calls = self.unanswered(native_id)
        if len(self.with_id(native_id)) > 1:
            calls = [call for call in calls if tools.could_be_about(about, call.report)]
        return calls[0] if len(calls) == 1 else None

    def take_for_output(self, native_id: str) -> Call | None:
        """Returns the call that the rollout's next output belongs to, unless it has its result."""
        waiting = self._awaiting_output.get(native_id)
        call = waiting.pop(0) if waiting else None
        return call if call in self._unanswered else None

    def _distinct_id(self, native_id: str) -> str:
        self._uses[native_id] += 1
        uses = self._uses[native_id]
        return native_id if uses == 1 else f"{native_id}~{uses}"
