"""These classes hold what an engine sent to the model, in the same form for every API."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from omniloop.testing.latch import DEFAULT_TIMEOUT, Latch

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]

# Only the opening counts: a coding agent's long system prompt mentions titles further down.
_ASKS_FOR_TITLE = re.compile(r".{0,400}\btitle\b", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Message:
    """A message of the conversation. Each tool result is one, and so is each model response."""

    role: Role
    text: str = ""
    images: tuple[Image, ...] = ()
    tool_calls: tuple[str, ...] = ()  # each as `name(arguments)`


@dataclass(frozen=True)
class Tool:
    """A tool that the engine offers to the model. A tool without a schema takes free text."""

    name: str
    schema: Json | None
    namespace: str | None = None


@dataclass(frozen=True)
class Conversation:
    """A wire format reads this from the body of a request."""

    messages: list[Message]
    tools: list[Tool]
    max_tokens: int | None


@dataclass(eq=False)
class Request:
    api: str
    path: str
    model: str
    headers: Mapping[str, str] = field(repr=False)  # names in any letter case
    body: Json = field(repr=False)
    conversation: Conversation = field(repr=False)
    step: int = 0  # assistant messages since the matched user text
    hang_up: Latch = field(repr=False, default_factory=lambda: Latch("the client to hang up"))

    @property
    def key(self) -> str | None:
        """Returns the API's own key header, or else the bearer token."""
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        own = map(self.headers.get, ("x-api-key", "x-goog-api-key", "api-key"))
        return next(filter(None, own), bearer or None)

    @property
    def messages(self) -> list[Message]:
        """Returns the conversation without its system messages."""
        return [message for message in self.conversation.messages if message.role != "system"]

    @property
    def system(self) -> str:
        return "\n".join(self._texts("system"))

    @property
    def user_text(self) -> str:
        return "\n".join(self._texts("user"))

    @property
    def tool_results(self) -> list[str]:
        return self._texts("tool")

    @cached_property
    def text(self) -> str:
        """Joins the text and tool calls of every message, including the system prompt."""
        messages = self.conversation.messages
        return "\n".join(text for m in messages for text in (m.text, *m.tool_calls) if text)

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]

    @property
    def tools(self) -> list[str]:
        return [tool.name for tool in self.conversation.tools]

    def tool(self, name: str) -> Tool | None:
        return next((tool for tool in self.conversation.tools if tool.name == name), None)

    @property
    def counts_tokens(self) -> bool:
        return self.path.endswith("/count_tokens")

    @property
    def is_side_request(self) -> bool:
        """Tells whether the engine only counts tokens, probes the model or asks for a title."""
        if self.counts_tokens or self.conversation.max_tokens == 1:
            return True
        return not self.tools and bool(_ASKS_FOR_TITLE.match(self.system))

    @property
    def hung_up(self) -> bool:
        """Tells whether the client closed the connection before the reply ended."""
        return self.hang_up.is_set

    def wait_hung_up(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        self.hang_up.wait(timeout)

    async def wait_hung_up_async(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        await self.hang_up.wait_async(timeout)

    def _texts(self, role: Role) -> list[str]:
        return [message.text for message in self.conversation.messages if message.role == role]
