"""What the readers of the five APIs' replies have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError, error_in_stream
from omniloop.kit.relay.formats.names import DistinctIds
from omniloop.kit.relay.formats.neutral import Bill, Piece, Stop

BYTES_PER_TOKEN = 4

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

    marks: ClassVar[tuple[bytes, ...]] = ()

    def __init__(self, request: bytes) -> None:
        self.bill: Bill | None = None
        self.stop: Stop | None = None
        self.error: ProviderError | None = None
        self.is_complete = False
        self.events_seen = 0
        self._ids = DistinctIds(request)
        self._request_bytes = len(request)

    def is_opening(self, event: Json) -> bool:
        """Tells whether an event only announces the reply, so that a retry could replace it."""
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
        input_tokens = self._request_bytes // BYTES_PER_TOKEN
        tokens = v1.Usage(input_tokens=input_tokens, output_tokens=self.events_seen)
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


def count(fields: Json | None, name: str) -> int:
    """Reads a count of tokens. Servers leave some out, or give null."""
    value = (fields or {}).get(name)
    return min(max(int(value), 0), _LARGEST_COUNT) if isinstance(value, int | float) else 0


def openai_bill(usage: Json, prompt: str, completion: str) -> Bill:
    """Reads the usage of either of OpenAI's APIs, whose fields begin with these two words."""
    details = usage.get(f"{prompt}_tokens_details")
    # The second name is DeepSeek's.
    read = count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    written = count(details, "cache_write_tokens")
    cost = usage.get("cost")  # OpenRouter states what it has charged.
    tokens = v1.Usage(
        input_tokens=max(count(usage, f"{prompt}_tokens") - read - written, 0),
        output_tokens=count(usage, f"{completion}_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=count(usage.get(f"{completion}_tokens_details"), "reasoning_tokens"),
        cost_usd=cost if isinstance(cost, int | float) and cost > 0 else None,
    )
    return Bill(tokens)
