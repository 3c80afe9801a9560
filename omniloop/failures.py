"""Why turns fail, in terms that are the same on every engine."""

import re
from enum import StrEnum

from omniloop import v1
from omniloop.content.text import well_formed
from omniloop.content.times import timestamp

CANCELLED = v1.TurnEnded(reason=v1.TURN_END_REASON_CANCELLED)


class Code(StrEnum):
    """The values of `Failure.code` that this release sends."""

    AUTH = "AUTH"
    RATE_LIMIT = "RATE_LIMIT"
    QUOTA = "QUOTA"
    SERVER = "SERVER"
    TRANSPORT = "TRANSPORT"
    INVALID_REQUEST = "INVALID_REQUEST"
    CONTEXT_WINDOW_EXCEEDED = "CONTEXT_WINDOW_EXCEEDED"
    STALLED = "STALLED"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    ROUTE_UNAVAILABLE = "ROUTE_UNAVAILABLE"
    SANDBOX_UNAVAILABLE = "SANDBOX_UNAVAILABLE"
    ENGINE_UNAVAILABLE = "ENGINE_UNAVAILABLE"
    ENGINE_CRASHED = "ENGINE_CRASHED"
    SHUTDOWN = "SHUTDOWN"
    ENGINE_ERROR = "ENGINE_ERROR"
    NATIVE_STATE_LOST = "NATIVE_STATE_LOST"
    MCP_UNAVAILABLE = "MCP_UNAVAILABLE"
    INVALID_RESULT = "INVALID_RESULT"
    REFUSAL = "REFUSAL"


_RETRYABLE = {
    Code.RATE_LIMIT,
    Code.SERVER,
    Code.TRANSPORT,
    Code.STALLED,
    Code.ENGINE_UNAVAILABLE,
    Code.ENGINE_CRASHED,
    Code.SHUTDOWN,
    Code.MCP_UNAVAILABLE,
    Code.INVALID_RESULT,
}
_SOLVED_BY_HAND_OFF = {Code.RATE_LIMIT, Code.QUOTA, Code.NATIVE_STATE_LOST}


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_LARGE = _any_of(r"request too large")
# A provider's words outrank its status, and the first row that matches decides.
_CODE_BY_WORDS = (
    (Code.AUTH, _any_of(r"API key not valid|API_KEY_INVALID|incorrect API key")),  # With a 400.
    (Code.SERVER, _any_of(r"tool_use_failed")),  # Groq's model has written a call wrongly.
    # One request is larger than a whole minute's allowance, so no wait would help.
    (Code.CONTEXT_WINDOW_EXCEEDED, _TOO_LARGE),
    # Gemini and Alibaba word a limit that ends within the minute as if the money had run out.
    (Code.QUOTA, _any_of(r"PerDay|\bper.day\b|free allocated quota")),
    (
        Code.RATE_LIMIT,
        _any_of(
            r"PerMinute|\bper.min(ute)?\b|#token-limit|allocated quota exceeded",
            r"too many tokens, please wait",
        ),
    ),
    (
        Code.QUOTA,
        _any_of(
            r"insufficient.(quota|balance|credits)|current quota|credit balance|key limit exceeded",
            r"(usage|spend(ing)?|weekly|monthly|billing.hard).limit",
            r"budget.(has been )?exceeded|exceeded.?budget",
        ),
    ),
    (
        Code.REFUSAL,
        _any_of(
            r"content.(filter|policy|management policy|exists risk)|cyber_policy|invalid_prompt",
            r"usage polic(y|ies)|data.?inspection.?failed|flagged (for|as|by)|guardrail.intervened",
            r"(stop|finish).?reason.{0,4}refusal|stopped with.{0,3}refusal|model refused",
        ),
    ),
    (
        Code.CONTEXT_WINDOW_EXCEEDED,
        _any_of(
            r"context.(length|window|size|limit)|(prompt|input) (is )?too long|request_too_large",
            r"(maximum|max) (prompt|allowed input) length|prompt exceeds max length",
            r"input token count.{0,40}exceeds|reduce the length of the messages|too many tokens",
            r"token limit exceeded|decoded body exceeds",
            r"exceeded model token limit|range of input length|token count of \d+ exceeds",
        ),
    ),
)
# An error inside a stream has no status, but its type or its words stand for one.
_STATUS_BY_WORDS = (
    (
        401,
        _any_of(r"authentication|AccessDenied|UnrecognizedClient|invalid.api.key|UNAUTHENTICATED"),
    ),
    (429, _any_of(r"throttling|rate.?limit|too many requests|RESOURCE_EXHAUSTED")),
    (529, _any_of(r"overloaded|unavailable|slow_down")),
    (500, _any_of(r"server.?error|api_error|model.?stream.?error|server had an error")),
    (400, _any_of(r"validation.?(error|exception)|invalid.(request|argument)|not_found")),
)


def classify(status: int | None, words: str) -> Code:
    """Returns the code for a failed model call. `status` is None if no answer came, or was cut."""
    if status == 401:
        return Code.AUTH
    if status == 402:
        return Code.QUOTA
    code = next((code for code, pattern in _CODE_BY_WORDS if pattern.search(words)), None)
    if status == 429 and not _TOO_LARGE.search(words):
        return Code.QUOTA if code is Code.QUOTA else Code.RATE_LIMIT
    if code:
        return code
    if status is None or status == 408:
        return Code.TRANSPORT
    by_status = {403: Code.AUTH, 413: Code.CONTEXT_WINDOW_EXCEEDED}
    return Code.SERVER if status >= 500 else by_status.get(status, Code.INVALID_REQUEST)


def status_in(words: str) -> int | None:
    """Returns the HTTP status that an error in a stream stands for, if it names a known kind."""
    return next((status for status, pattern in _STATUS_BY_WORDS if pattern.search(words)), None)


def is_retryable(code: Code) -> bool:
    """Tells whether the same prompt may succeed later, with nothing changed."""
    return code in _RETRYABLE


def failed(code: Code, message: str, reset_at: float | None = None) -> v1.TurnEnded:
    """Returns the end of a turn that failed in this way. `reset_at` is a Unix time."""
    is_cut = code in (Code.ENGINE_CRASHED, Code.SHUTDOWN)
    return v1.TurnEnded(
        reason=v1.TURN_END_REASON_INTERRUPTED if is_cut else v1.TURN_END_REASON_FAILED,
        failure=v1.Failure(
            code=code,
            message=well_formed(message),
            retryable=is_retryable(code),
            suggests_hand_off=code in _SOLVED_BY_HAND_OFF,
            reset_time=timestamp(reset_at),
        ),
    )


def describe_problem(problem: v1.Problem) -> str:
    """What is wrong with an installation, and the command that fixes it, in one line."""
    return f"{problem.message} Run: {problem.fix}" if problem.fix else problem.message
