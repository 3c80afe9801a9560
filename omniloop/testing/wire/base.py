"""Every wire format reads requests and writes answers through this interface."""

import json
from abc import ABC, abstractmethod

from aiohttp import web

from omniloop.testing.answer import Answer, Block
from omniloop.testing.reply import Fail
from omniloop.testing.request import Conversation, Json, Request

SIGNATURE = "c2NyaXB0ZWQ="  # of reasoning; engines only hand it back


class Wire(ABC):
    api: str
    base_path = ""  # what the official SDK expects at the end of a base URL
    paths: tuple[str, ...]  # aiohttp routes, below any gateway's prefix
    stream_type = "text/event-stream"

    @abstractmethod
    def read(self, body: Json) -> Conversation: ...

    def streams(self, request: Request) -> bool:
        return bool(request.body.get("stream"))

    @abstractmethod
    def error(self, fail: Fail) -> web.Response: ...

    @abstractmethod
    def error_event(self, answer: Answer, fail: Fail) -> bytes:
        """Encodes an error for a stream that has already begun."""

    @abstractmethod
    def whole(self, answer: Answer) -> Json:
        """Builds the body of a response that is not streamed."""

    @abstractmethod
    def start(self, answer: Answer) -> bytes: ...

    @abstractmethod
    def open_block(self, answer: Answer, block: Block) -> bytes: ...

    @abstractmethod
    def delta(self, answer: Answer, block: Block, text: str) -> bytes: ...

    @abstractmethod
    def close_block(self, answer: Answer, block: Block) -> bytes: ...

    @abstractmethod
    def end(self, answer: Answer) -> bytes: ...


def server_sent_event(name: str, fields: Json) -> bytes:
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode()


def content_parts(content: str | list[Json] | None) -> list[Json]:
    """Returns the content as a list of parts. Every API lets a string stand for one text part."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(parts: list[Json]) -> str:
    return "\n".join(part["text"] for part in parts if "text" in part)
