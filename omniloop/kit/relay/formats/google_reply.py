"""Reads the streamed replies of Google's Gemini API."""

import json
from collections.abc import Iterator

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.neutral import (
    Bill,
    CallArguments,
    CallStart,
    Piece,
    Seal,
    Text,
    Thought,
)
from omniloop.kit.relay.formats.reader import ReplyReader, count
from omniloop.vocabulary import Api


class GoogleReader(ReplyReader):
    """A call comes whole, in one event, and no event marks the end of the stream."""

    marks = (b"finishReason", b"usageMetadata", b"error", b"promptFeedback")

    def __init__(self, request: bytes) -> None:
        super().__init__(request)
        self._calls = 0

    def missing_end(self) -> list[Json]:
        self.is_complete = self.stop is not None
        if self.is_complete and self.bill is None:
            self._estimate()
        return []

    def read(self, event: Json) -> Iterator[Piece]:
        if "error" in event:
            self._note_error(event["error"])
        if reason := event.get("promptFeedback", {}).get("blockReason"):
            self.error = ProviderError(Code.REFUSAL, f'The prompt was blocked as "{reason}".')
        if count(usage := event.get("usageMetadata"), "promptTokenCount"):
            self._note_bill(_bill(usage))
        for candidate in event.get("candidates", ())[:1]:
            for part in candidate.get("content", {}).get("parts", ()):
                yield from self._part(part)
            if reason := candidate.get("finishReason"):
                self._note_stop(reason, candidate.get("finishMessage", ""))

    def _part(self, part: Json) -> Iterator[Piece]:
        if call := part.get("functionCall"):
            # Only a call's signature must come back. That of a text is optional.
            if signature := part.get("thoughtSignature"):
                yield Seal(Api.GOOGLE, signature)
            self._calls += 1
            yield CallStart(self._calls, self._ids.take(call.get("id")), call["name"])
            yield CallArguments(self._calls, json.dumps(call.get("args", {}), ensure_ascii=False))
        elif "text" in part:
            yield Thought(part["text"]) if part.get("thought") else Text(part["text"])


def _bill(usage: Json | None) -> Bill:
    cached, thoughts = count(usage, "cachedContentTokenCount"), count(usage, "thoughtsTokenCount")
    tokens = v1.Usage(
        input_tokens=max(count(usage, "promptTokenCount") - cached, 0),
        output_tokens=count(usage, "candidatesTokenCount") + thoughts,
        cache_read_tokens=cached,
        reasoning_tokens=thoughts,
    )
    return Bill(tokens)
