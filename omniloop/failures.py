"""Why turns fail, in terms that are the same on every engine."""

import re
from enum import StrEnum

from omniloop import v1
from omniloop.content.text import well_formed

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
    ENGINE_ERROR = "ENGINE_ERROR"
    NATIVE_STATE_LOST = "NATIVE_STATE_LOST"
    MCP_UNAVAILABLE = "MCP_UNAVAILABLE"
    INVALID_RESULT = "INVALID_RESULT"


_RETRYABLE = {
    Code.RATE_LIMIT,
    Code.SERVER,
    Code.TRANSPORT,
    Code.STALLED,
    Code.ENGINE_UNAVAILABLE,
    Code.ENGINE_CRASHED,
    Code.MCP_UNAVAILABLE,
    Code.INVALID_RESULT,
}
_SOLVED_BY_HAND_OFF = {Code.RATE_LIMIT, Code.QUOTA, Code.NATIVE_STATE_LOST}
_QUOTA = re.compile(r"insufficient.(quota|balance)|current quota|credit balance", re.IGNORECASE)
_CONTEXT = re.compile(r"context.(length|window)|(prompt|input) is too long", re.IGNORECASE)


def classify(status: int | None, words: str) -> Code:
    """The code for a failed model call. `status` is None if the connection failed or was cut."""
    if status in (401, 403):
        return Code.AUTH
    if status == 402 or _QUOTA.search(words):
        return Code.QUOTA
    if status == 429:
        return Code.RATE_LIMIT
    if _CONTEXT.search(words):
        return Code.CONTEXT_WINDOW_EXCEEDED
    if status is None or status == 408:
        return Code.TRANSPORT
    return Code.SERVER if status >= 500 else Code.INVALID_REQUEST


def failed(code: Code, message: str) -> v1.TurnEnded:
    """The end of a turn that failed in this way."""
    crashed = code is Code.ENGINE_CRASHED
    return v1.TurnEnded(
        reason=v1.TURN_END_REASON_INTERRUPTED if crashed else v1.TURN_END_REASON_FAILED,
        failure=v1.Failure(
            code=code,
            message=well_formed(message),
            retryable=code in _RETRYABLE,
            suggests_hand_off=code in _SOLVED_BY_HAND_OFF,
        ),
    )


def describe_problem(problem: v1.Problem) -> str:
    """What is wrong with an installation, and the command that fixes it, in one line."""
    return f"{problem.message} Run: {problem.fix}" if problem.fix else problem.message
