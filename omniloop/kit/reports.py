"""What a translator says about its engine's output.

Reports are looser than events. The kit gives them ids, opens and closes blocks, orders tool
results after their calls, cleans and caps strings, and closes whatever a turn leaves open.
So a translator tells only what it saw, and cannot break the event grammar.
"""

from base64 import b64encode
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from omniloop import v1
from omniloop.failures import Code


@dataclass(slots=True)
class TextDelta:
    """More visible text. The first report of a reply opens it; a new `key` opens a block."""

    key: Hashable
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    """More reasoning."""

    key: Hashable
    text: str


@dataclass(slots=True)
class ToolCallDelta:
    """More of a call's JSON arguments. Only the first of a block needs `call_id` and `name`."""

    key: Hashable
    text: str
    call_id: str = ""
    name: str = ""


@dataclass(slots=True)
class TextDone:
    """A block is complete. What `text` adds to the deltas so far is streamed first."""

    key: Hashable
    text: str = ""
    reasoning: bool = False


@dataclass(slots=True)
class ToolCallDone:
    """A call is complete, and will get a result. Streamed arguments stand if they differ."""

    key: Hashable
    call_id: str
    name: str
    arguments: str
    kind: v1.ToolKind.ValueType = v1.ToolKind.TOOL_KIND_OTHER
    title: str = ""
    command: str | None = None
    """The line of shell that it runs. Default: the title of a shell tool."""
    paths: Sequence[str] | None = None
    """As the model wrote them. Default: the title of a tool that reads or edits."""


@dataclass(slots=True)
class ReplyDone:
    """The model call is over. Open text is kept; unfinished tool calls are dropped."""

    model: str = ""
    """The model that answered, if the engine says. Default: the route's."""
    max_tokens: bool = False
    interrupted: bool = False


@dataclass(slots=True)
class ReplyDiscarded:
    """The engine dropped the open reply. One with a finished call is kept, as interrupted."""

    reason: str


@dataclass(slots=True)
class Billed:
    """Usage to add to the turn, and to the open reply if there is one. Never a running total."""

    usage: v1.Usage


@dataclass(slots=True)
class ToolOutput:
    """Live output of a finished call, to append."""

    call_id: str
    text: str


@dataclass(frozen=True, slots=True)
class Image:
    """A picture in a prompt or a tool result."""

    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        """The bytes, as JSON carries them."""
        return b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        """The picture as a URL."""
        return f"data:{self.media_type};base64,{self.base64}"


@dataclass(frozen=True, slots=True)
class Diff:
    """A change to one file, in unified format with its `---` and `+++` lines."""

    path: str
    unified_diff: str


@dataclass(slots=True)
class ToolResult:
    """A call's result. One for a call that is not open, as after its turn, becomes a notice."""

    call_id: str
    content: Sequence[str | Image | Diff]
    is_error: bool = False


@dataclass(slots=True)
class EngineText:
    """An answer that the engine wrote itself, such as a slash command's output."""

    text: str


@dataclass(slots=True)
class Notice:
    """A remark for a person. Allowed between turns."""

    kind: Literal["retry", "compaction", "plan", "background", "warning", "rule", "sandbox"]
    text: str
    retry_at: float | None = None
    """For a retry: the Unix time of the next try."""
    rules: Sequence[str] = ()
    """For a rule: the rules that decided."""


@dataclass(slots=True)
class Plan:
    """The agent's whole to-do list, after any change to it. Allowed between turns."""

    items: Sequence[tuple[str, str]]
    """Each is a text and a state. Any state but "in_progress" and "completed" is pending."""
    explanation: str = ""


@dataclass(slots=True)
class Native:
    """Output that the translator does not know. Allowed between turns."""

    type: str
    payload: object
    """Anything that `json.dumps` takes."""


@dataclass(slots=True)
class TurnBegan:
    """The engine began a turn that nobody asked for. Ignored while a turn is open."""


@dataclass(slots=True)
class TurnDone:
    """The open turn is over. If the kit asked to interrupt it, the kit's reason stands."""

    outcome: Literal["completed", "cancelled", "max_tokens"] = "completed"
    checkpoint: str = ""
    """What `Engine.fork` needs to cut here. It must also hold in a fork of this session."""


@dataclass(slots=True)
class TurnFailed:
    """The open turn is over, and failed. `message` has the provider's own words."""

    code: Code
    message: str
    checkpoint: str = ""
    reset_at: float | None = None
    """For a quota or a rate limit: the Unix time at which it ends."""


@dataclass(slots=True)
class SubagentBegan:
    """The engine started a subagent. The kit makes its session and begins a turn there."""

    key: str
    call_id: str
    title: str
    prompt: str
    parent_key: str | None = None
    """The subagent that started this one, if it was not the session's own agent."""


@dataclass(slots=True)
class InSubagent:
    """A report for a subagent's log. End its turn with `TurnDone` or `TurnFailed`."""

    key: str
    report: "Report"


Report = (
    TextDelta
    | ReasoningDelta
    | ToolCallDelta
    | TextDone
    | ToolCallDone
    | ReplyDone
    | ReplyDiscarded
    | Billed
    | ToolOutput
    | ToolResult
    | EngineText
    | Notice
    | Plan
    | Native
    | TurnBegan
    | TurnDone
    | TurnFailed
    | SubagentBegan
    | InSubagent
)
