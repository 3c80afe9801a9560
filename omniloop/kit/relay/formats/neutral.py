"""A model call and its reply, in terms that belong to no API. Translation passes through these."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from omniloop import v1
from omniloop.kit.native import Json

SEAL_MARK = "omniloop-seal:"


@dataclass(slots=True)
class Text:
    """Words in a message, or more words of a reply."""

    text: str


@dataclass(slots=True)
class Picture:
    """An image, whose bytes are in base64."""

    media_type: str
    data: str

    @property
    def url(self) -> str:
        """The image as a data URL."""
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(slots=True)
class Seal:
    """What a provider wants back with its reasoning, such as a signature. No other API gets it.

    The engine keeps it for us, in the field where its own API would have a signature.
    """

    api: str
    state: Any = None

    def packed(self) -> str:
        """Returns the text for the engine to keep."""
        return SEAL_MARK + json.dumps([self.api, self.state])

    @classmethod
    def unpack(cls, signature: str | None) -> "Seal":
        """Reverses `packed`. A provider's own signature gives a seal that no API gets."""
        if signature and signature.startswith(SEAL_MARK):
            return cls(*json.loads(signature.removeprefix(SEAL_MARK)))
        return cls("")


@dataclass(slots=True)
class Reasoning:
    """The model's earlier reasoning."""

    text: str
    seal: Seal


@dataclass(slots=True)
class ToolCall:
    """An earlier call of a tool. Its arguments are JSON text, or what the model wrote for it."""

    id: str
    name: str
    arguments: str

    @property
    def input(self) -> Json:
        """The arguments as an object. Providers refuse a history that has any other kind."""
        return as_object(self.arguments)


@dataclass(slots=True)
class ToolResult:
    """What a tool gave back."""

    call_id: str
    parts: list[Text | Picture]
    is_error: bool = False

    @property
    def text(self) -> str:
        """All of its words."""
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def pictures(self) -> list[Picture]:
        """All of its images."""
        return [part for part in self.parts if isinstance(part, Picture)]


Part = Text | Picture | Reasoning | ToolCall | ToolResult
Role = Literal["user", "assistant"]


@dataclass(slots=True)
class Message:
    """One side's turn to speak. A user's message has its tool results first."""

    role: Role
    parts: list[Part]


@dataclass(slots=True)
class Tool:
    """A function that the model may call."""

    name: str
    description: str
    schema: Json


@dataclass(slots=True)
class Request:
    """What an engine asks of a model."""

    model: str
    system: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] = "auto"
    max_tokens: int = 0
    wants_reasoning: bool = False
    effort: str = ""
    cache_key: str = ""
    native_tools: dict[str, Json] = field(default_factory=dict)
    """By the name that the provider knows: the tool as the engine knows it."""

    def add(self, role: Role, part: Part) -> None:
        """Adds a part at the end. Roles then alternate, and no text is blank, as APIs demand."""
        if isinstance(part, Text) and not part.text.strip():
            return
        if not self.messages or self.messages[-1].role != role:
            self.messages.append(Message(role, []))
        parts = self.messages[-1].parts
        position = len(parts)
        if isinstance(part, ToolResult):
            while position and not isinstance(parts[position - 1], ToolResult):
                position -= 1
        parts.insert(position, part)

    def add_instructions(self, text: str) -> None:
        """Adds to the system prompt. Later in a conversation, most APIs take only a user's text."""
        if self.messages:
            self.add("user", Text(text))
        elif text.strip():
            self.system.append(text)


@dataclass(slots=True)
class Thought:
    """More reasoning in a reply. A `Seal` ends it."""

    text: str


@dataclass(slots=True)
class CallStart:
    """The model begins a tool call. The calls of one reply may overlap, and `key` tells which."""

    key: int
    id: str
    name: str


@dataclass(slots=True)
class CallArguments:
    """More of a call's arguments."""

    key: int
    text: str


Piece = Text | Thought | Seal | CallStart | CallArguments
"""One step of a reply as it streams."""

Stop = Literal["finished", "max_tokens"]


@dataclass(slots=True)
class Bill:
    """What one call used."""

    tokens: v1.Usage
    """It has a cost only if the provider has stated one."""
    long_cache_write_tokens: int = 0
    """This many of the cache writes are kept for an hour, which costs more."""
    web_searches: int = 0
    is_estimated: bool = False


def as_object(arguments: str) -> Json:
    """Parses a call's arguments. What is not an object is wrapped in one."""
    try:
        value = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"invalid_arguments": arguments}


def is_whole_json(pieces: list[str]) -> bool:
    """Tells whether a call's arguments have all come."""
    if not (pieces and pieces[-1].rstrip().endswith("}")):
        return False
    try:
        json.loads("".join(pieces))
    except (ValueError, RecursionError):
        return False
    return True


def left_out(what: str) -> Text:
    """Returns the words that a model gets in place of content that it cannot be sent."""
    return Text(f"[Left out, because this model cannot be sent it: {what}.]")


def picture_at(url: str) -> Picture | Text:
    """Reads a data URL. Engines send no other kind for a file or a prompt's image."""
    head, comma, data = url.partition(";base64,")
    return Picture(head.removeprefix("data:"), data) if comma else left_out("an image's URL")
