"""A script builds its replies from these parts, which are the same for every API."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal, get_args

from omniloop.errors import OmniloopError
from omniloop.testing.latch import DEFAULT_TIMEOUT, Latch
from omniloop.testing.request import Request


@dataclass(frozen=True)
class Tokens:
    """The usage of a reply. `input` excludes cached tokens, and `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def prompt(self) -> int:
        """Counts all input, cached or not, as OpenAI's APIs do."""
        return self.input + self.cache_read + self.cache_write


DEFAULT_USAGE = Tokens(input=100, output=20)


@dataclass(frozen=True, init=False)
class Prose:
    """The model streams a string as one delta, and a list of strings as one delta each."""

    deltas: tuple[str, ...]

    def __init__(self, text: str | Sequence[str]) -> None:
        object.__setattr__(self, "deltas", (text,) if isinstance(text, str) else tuple(text))


class Text(Prose):
    """The model says this as part of its answer."""


class Reasoning(Prose):
    """The model shows this as its thinking."""


@dataclass(frozen=True)
class ToolCall:
    """Calls a tool by its native name. Arguments in a string are sent unchanged, even bad JSON."""

    name: str
    arguments: Mapping[str, Any] | str


class PortableTool(ABC):
    """Each engine offers this action under a name and a schema of its own."""

    @abstractmethod
    def native_call(self, request: Request) -> ToolCall:
        """Returns the call that does this action with the tools that `request` offers."""


class Gate:
    """A gate holds every stream that reaches it until a test opens it. It then stays open."""

    def __init__(self) -> None:
        self._reached = Latch("a reply to reach the gate")
        self._opened = Latch("the gate to open")

    @property
    def reached(self) -> bool:
        return self._reached.is_set

    def open(self) -> None:
        self._opened.set()

    def wait_reached(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        """Blocks until the model has sent all that comes before the gate."""
        self._reached.wait(timeout)

    async def wait_reached_async(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        await self._reached.wait_async(timeout)

    async def pass_through(self) -> None:
        """The server calls this when a stream reaches the gate. It returns once that opens."""
        self._reached.set()
        await self._opened.wait_async(None)


@dataclass(frozen=True)
class Cut:
    """The model drops the connection at this point."""


@dataclass(frozen=True)
class Fail:
    """The model fails: with an HTTP error as a whole reply, or with an error event as a part.

    `code` replaces the one that is usual for the status.
    """

    status: int
    message: str = "Scripted failure"
    retry_after: int | None = None
    code: str | None = None


Obstacle = Gate | Cut | Fail
Part = Text | Reasoning | ToolCall | PortableTool | Obstacle
Finish = Literal["stop", "max_tokens"]


class Reply:
    """A reply is one model response. `delay` is the pause before each delta, in seconds."""

    def __init__(
        self,
        *parts: Part | str,
        usage: Tokens = DEFAULT_USAGE,
        delay: float = 0.0,
        finish: Finish = "stop",
    ) -> None:
        if finish not in get_args(Finish):
            raise OmniloopError(f"finish must be one of {get_args(Finish)}, not {finish!r}")
        for part in parts:
            if not isinstance(part, Part | str):
                raise OmniloopError(f"{part!r} cannot be part of a Reply")
        self.parts = tuple(Text(part) if isinstance(part, str) else part for part in parts)
        self.usage = usage
        self.delay = delay
        self.finish = finish
