"""What Codex's errors mean."""

import json
import re

from omniloop.failures import Code, classify
from omniloop.kit.native import Json

_MAX_WORDS = 900  # Codex quotes no more than 1000 bytes.
_RESTATED = re.compile(
    r"\[(?P<code>[A-Z_]+)\] (?P<words>(?:HTTP \d+|No reply): .*?)(?:, url: http://127\S+.*)?$",
    re.DOTALL,
)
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
    "badRequest": Code.INVALID_REQUEST,
    "modelNotFound": Code.INVALID_REQUEST,
    "sandboxError": Code.SANDBOX_UNAVAILABLE,
}


def restated(status: int | None, body: str) -> str:
    """A provider's error as text that `explain` will know again, however Codex wraps it."""
    what = f"HTTP {status}" if status else "No reply"
    return f"[{classify(status, body)}] {what}: {_message_in(body)[:_MAX_WORDS]}"


def explain(error: Json) -> tuple[Code, str]:
    """The code and the words for a `TurnError`."""
    quoted = error.get("additionalDetails") or error["message"]
    words = _message_in(quoted)
    if ours := _RESTATED.search(words):
        return Code(ours["code"]), ours["words"]
    info = error.get("codexErrorInfo")
    if isinstance(info, dict):
        [details] = info.values()
        return classify(details.get("httpStatusCode"), words), words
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
