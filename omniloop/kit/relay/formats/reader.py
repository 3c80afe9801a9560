"""What the readers of the five APIs' replies have in common."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError, error_in_stream
from omniloop.kit.relay.formats.names import DistinctIds
from omniloop.kit.relay.formats.neutral import Bill, Piece, Stop

_BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1500
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{5000,}")
_LARGEST_COUNT = 2**48
_OUTPUT_LIMITS = ("max_tokens", "max_output_tokens", "length")
_FAILING_STOPS = {
    Code.REFUSAL: (
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
    ),
    Code.CONTEXT_WINDOW_EXCEEDED: ("model_context_window_exceeded", "context_length_exceeded"),
    Code.SERVER: (
        *("error", "network_error", "insufficient_system_resource", "malformed_function_call"),
        *("malformed_model_output", "malformed_tool_use", "unexpected_tool_call"),
    ),
}


class ReplyReader(ABC):
    """Follows one reply. It is pure.

    Each event goes through `mend`, and what that gives goes through `read`. When a reply is not
    being translated, an event with none of the `marks` may skip both.
    """

    marks: ClassVar[tuple[bytes, ...]]

    def __init__(self, request: bytes) -> None:
        self.bill: Bill | None = None
        self.stop: Stop | None = None
        self.error: ProviderError | None = None
        self.is_complete = False
        self.events_seen = 0
        self._ids = DistinctIds(request)
        self._request = request

    @property
    def has_begun_call(self) -> bool:
        """Whether the model has begun any tool call in this reply."""
        return len(self._ids) > 0

    def is_opening(self, event: Json) -> bool:
        """Tells if an event only announces the reply or is a ping, so a retry can replace it."""
        return False

    def mend(self, event: Json) -> list[Json] | None:
        """Returns the events to use in place of a faulty one, or None if it is sound."""
        return None

    def missing_end(self) -> list[Json]:
        """Returns the last events of a whole reply whose stream has closed without them."""
        return []

    @abstractmethod
    def read(self, event: Json) -> Iterable[Piece]:
        """Returns what an event adds to the reply, and notes its usage, its end or its error."""

    def _estimate(self) -> v1.Usage:
        """Guesses the usage that a server did not state. Such servers stream a token at a time."""
        tokens = v1.Usage(
            input_tokens=estimated_tokens(self._request), output_tokens=self.events_seen
        )
        self.bill = Bill(tokens, is_estimated=True)
        return tokens

    def _note_bill(self, bill: Bill) -> None:
        if not (self.bill and self.bill.is_estimated):
            self.bill = bill

    def _note_stop(self, reason: str, explanation: str = "") -> None:
        reason = reason.lower()
        self.stop = "max_tokens" if reason in _OUTPUT_LIMITS else "finished"
        for code, reasons in _FAILING_STOPS.items():
            if reason in reasons:
                words = f'The model stopped with "{reason}". {explanation}'.strip()
                self.error = ProviderError(code, words)

    def _note_error(self, error: object) -> None:
        self.error = error_in_stream(json.dumps({"error": error}))


def estimated_tokens(request: bytes) -> int:
    """Guesses how many tokens a request has. An image has far fewer than its bytes suggest."""
    text, images = _BASE64.subn(b"", request)
    return len(text) // _BYTES_PER_TOKEN + images * _TOKENS_PER_IMAGE


def count(fields: Json | None, name: str) -> int:
    """Reads a count of tokens. Servers leave some out, or give null."""
    value = (fields or {}).get(name)
    return min(max(int(value), 0), _LARGEST_COUNT) if isinstance(value, int | float) else 0


def openai_bill(usage: Json, prompt: str, completion: str) -> Bill:
    """Reads the usage of either of OpenAI's APIs, whose fields begin with these two words."""
    details = usage.get(f"{prompt}_tokens_details")
    others = count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens")
    read = count(details, "cached_tokens") or others  # Those are DeepSeek's and Moonshot's names.
    written = count(details, "cache_write_tokens")
    given, cost = count(usage, f"{prompt}_tokens"), _stated_cost(usage)
    # xAI counts reasoning only in the total.
    output = max(count(usage, f"{completion}_tokens"), count(usage, "total_tokens") - given)
    tokens = v1.Usage(
        input_tokens=max(given - read - written, 0),
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=count(usage.get(f"{completion}_tokens_details"), "reasoning_tokens"),
        cost_usd=cost or None,
    )
    return Bill(tokens)


def _stated_cost(usage: Json) -> float:
    """OpenRouter states its charge. With the user's own provider key, that is only its fee."""
    details = usage.get("cost_details") if usage.get("is_byok") else None
    parts = (usage.get("cost"), (details or {}).get("upstream_inference_cost"))
    return sum(
        part for part in parts if isinstance(part, int | float) and 0 < part < _LARGEST_COUNT
    )
