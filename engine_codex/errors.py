"""What Codex's errors mean."""

import json
import re

from omniloop.failures import Code, classify
from omniloop.kit.native import Json

_BROKEN_STREAM = re.compile(
    "stream disconnected before completion: "
    "(?P<network>stream closed|Transport error|error sending request|idle timeout)?"
)
_CODES = {
    "contextWindowExceeded": Code.CONTEXT_WINDOW_EXCEEDED,
    "usageLimitExceeded": Code.QUOTA,
    "rateLimitExceeded": Code.RATE_LIMIT,
    "serverOverloaded": Code.SERVER,
    "internalServerError": Code.SERVER,
    "unauthorized": Code.AUTH,
    "cyberPolicy": Code.REFUSAL,
    "badRequest": Code.INVALID_REQUEST,
    "modelNotFound": Code.INVALID_REQUEST,
    "sandboxError": Code.SANDBOX_UNAVAILABLE,
}


def explain(error: Json) -> tuple[Code, str]:
    """The code and the words for a `TurnError`."""
    quoted = error.get("additionalDetails") or error["message"]
    words = _message_in(quoted)
    info = error.get("codexErrorInfo")
    if isinstance(info, dict):
        [details] = info.values()
        return classify(details.get("httpStatusCode"), words), words
    if classify(None, quoted) is Code.REFUSAL:
        return Code.REFUSAL, words
    if info in _CODES:
        return _CODES[info], words
    if words != quoted:  # Only the body of a 400 is quoted as it came.
        return classify(400, quoted), words
    if broken := _BROKEN_STREAM.match(words):
        # Codex words an error event in the stream as it does a lost connection.
        return classify(None if broken["network"] else 500, words), words
    return Code.ENGINE_ERROR, words


def hit_output_limit(error: Json) -> bool:
    """Whether a `TurnError` only says that the model used all its output tokens."""
    return str(error["message"]).endswith("reason: max_output_tokens")


def _message_in(body: str) -> str:
    try:
        return str(json.loads(body)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return body
