"""Reads what a provider says when a call fails. It is pure."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Self

from omniloop.content.text import capped
from omniloop.failures import Code, classify, status_in
from omniloop.limits import KIB

_MAX_WORDS_BYTES = 2 * KIB
_BUSY_STATUSES = (429, 503, 529)
_YEAR_SECONDS = 366 * 86_400
# Servers that are built on pydantic quote the request, whose words mean nothing about the error.
_ECHO = re.compile(r"""\\?["']input\\?["']:.*""", re.DOTALL)
_DELAY_IN_WORDS = re.compile(
    r'(?:"retryDelay":\s*"|"resets_in_seconds":\s*|(?:try again|retry) (?:in|after) )'
    r"(?:(\d{1,3})m(?!s))?(\d{1,9}(?:\.\d+)?)(ms|\s?(?:min|hour))?",
    re.IGNORECASE,
)
_SECONDS_IN = {"ms": 0.001, "min": 60, "hour": 3600}
_TIME_IN_WORDS = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_EPOCH_IN_WORDS = re.compile(r'"(?:resets_at|X-RateLimit-Reset)":\s*"?(\d{10})', re.IGNORECASE)


@dataclass(frozen=True)
class ProviderError:
    """A model call has failed. `words` are the provider's own, where it gave any."""

    code: Code
    words: str
    status: int | None = None
    body: str = ""
    reset_at: float | None = None
    """The Unix time from which the provider says that a call can succeed."""

    @property
    def is_busy(self) -> bool:
        """Whether the provider is there, and only asks for patience."""
        return self.code is Code.RATE_LIMIT or self.status in _BUSY_STATUSES

    def with_reset_time(self, now: float, headers: Mapping[str, str]) -> Self:
        """Adds the time that the headers or the words give, if it is within the next year."""
        reset_at = _reset_time(headers, self.body, now)
        is_plausible = reset_at is not None and now < reset_at < now + _YEAR_SECONDS
        return replace(self, reset_at=reset_at) if is_plausible else self


def error_in_reply(status: int, headers: Mapping[str, str], body: str, now: float) -> ProviderError:
    """Reads an HTTP error. Bedrock names its kind in a header."""
    code = classify(status, f"{headers.get('x-amzn-errortype', '')} {_ECHO.sub('', body)}")
    words = f"HTTP {status}: {_message_in(body) or '(no message)'}"
    return ProviderError(code, words, status, body).with_reset_time(now, headers)


def error_in_stream(body: str) -> ProviderError:
    """Reads an error that came with the status 200. OpenRouter and Google give its true status."""
    stated = re.search(r'"code":\s*"?([45]\d\d)\b', body)
    status = int(stated[1]) if stated else status_in(body) or 500
    return ProviderError(classify(status, body), _message_in(body), status, body)


def _message_in(body: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = None
    match found[0] if isinstance(found, list) and found else found:
        # OpenRouter's own message says only that its provider gave an error.
        case {"error": {"message": str(words), "metadata": {"raw": str(raw)}}}:
            words = f"{words}: {raw}"
        case {"error": {"message": str(words)} | str(words)}:
            pass
        case {"message": str(words)} | {"Message": str(words)} | {"detail": str(words)}:
            pass
        case _:
            words = " ".join(body.split())
    return capped(words, _MAX_WORDS_BYTES)


def _reset_time(headers: Mapping[str, str], body: str, now: float) -> float | None:
    with suppress(KeyError, ValueError):
        return now + float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return now + float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp()
    with suppress(KeyError, ValueError):
        return float(headers["anthropic-ratelimit-unified-reset"])
    if found := _EPOCH_IN_WORDS.search(body):
        return float(found[1])
    if found := _DELAY_IN_WORDS.search(body):
        unit = _SECONDS_IN.get((found[3] or "").strip().lower(), 1)
        return now + 60 * int(found[1] or 0) + float(found[2]) * unit
    if found := _TIME_IN_WORDS.search(body):
        with suppress(ValueError):
            return datetime.fromisoformat("T".join(found.groups())).replace(tzinfo=UTC).timestamp()
    return None
