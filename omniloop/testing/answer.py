"""Turns a scripted reply into the blocks, ids and native tool calls that answer one request."""

import itertools
import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from omniloop.testing.reply import Gate, Obstacle, PortableTool, Reply, Text, Tokens, ToolCall
from omniloop.testing.request import Request

_ARGUMENT_DELTAS = 3


def _new_id() -> str:
    return uuid.uuid4().hex[:24]


@dataclass
class Block:
    kind: Literal["text", "reasoning", "tool_call"]
    index: int
    content: list[str | Obstacle]
    tool: str = ""
    id: str = field(default_factory=_new_id)

    @property
    def text(self) -> str:
        """Returns the block's words, or its tool call's arguments."""
        return "".join(delta for delta in self.content if isinstance(delta, str))


@dataclass
class Answer:
    request: Request
    content: list[Block | Obstacle]
    usage: Tokens
    stop: Literal["stop", "tool_calls", "max_tokens"]
    event_numbers: Iterator[int] = field(default_factory=itertools.count)
    id: str = field(default_factory=_new_id)

    @property
    def blocks(self) -> list[Block]:
        return [block for block in self.content if isinstance(block, Block)]

    def obstacles(self) -> Iterator[Obstacle]:
        for item in self.content:
            inner = item.content if isinstance(item, Block) else [item]
            yield from (obstacle for obstacle in inner if not isinstance(obstacle, str))


def prepare(reply: Reply, request: Request) -> Answer:
    """Builds the answer. A gate, cut or failure that follows text is put inside that block."""
    answer = Answer(request, [], reply.usage, reply.finish)
    words: Block | None = None  # the text or reasoning block that is still open
    for scripted in reply.parts:
        part = scripted.native_call(request) if isinstance(scripted, PortableTool) else scripted
        if isinstance(part, Obstacle):
            (words or answer).content.append(part)
        elif isinstance(part, ToolCall):
            words = None
            deltas = _argument_deltas(part)
            answer.content.append(Block("tool_call", len(answer.blocks), [*deltas], part.name))
            if answer.stop == "stop":
                answer.stop = "tool_calls"
        else:
            kind: Literal["text", "reasoning"] = "text" if isinstance(part, Text) else "reasoning"
            if not (words and words.kind == kind and _ends_at_gate(words)):
                words = Block(kind, len(answer.blocks), [])
                answer.content.append(words)
            words.content.extend(part.deltas)
    return answer


def _ends_at_gate(block: Block) -> bool:
    return bool(block.content) and isinstance(block.content[-1], Gate)


def _argument_deltas(call: ToolCall) -> list[str]:
    text = call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))
    size = len(text) // _ARGUMENT_DELTAS + 1
    return [text[start : start + size] for start in range(0, len(text), size)]
