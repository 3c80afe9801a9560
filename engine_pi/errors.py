"""Classifies a failed model call, which Pi gives as one string whose form depends on the API."""

import re

from omniloop.failures import Code, classify

_COMPACTION_PREFIX = re.compile(r"^Compaction failed: ([\w ]+ failed: )?")
# Pi's failure to save its session also comes as a failed reply: "ENOSPC: no space left ...".
_FILE_ERROR = re.compile(r"E[A-Z]{2,}: ")
_STATUS = re.compile(r"(?:[\w. -]+ \(|[\w ]+: )?([45]\d\d)\b")

# An error inside a stream, and any from Bedrock, has a name and no status. None: no reply came.
_STATUS_BY_WORDS = [
    (re.compile(pattern, re.IGNORECASE), status)
    for pattern, status in (
        (r"No API key|No model|authentication|AccessDenied|UnrecognizedClient|its login", 401),
        (r"^Throttling|rate.?limit", 429),
        (r"overloaded|server.?error|api_error|unavailable|^Model stream error", 500),
        (r"^Validation error|invalid_request|not_found", 400),
        (r"terminated|connection|socket|fetch failed|stream ended|timed out|aborted|ECONN", None),
    )
]


def code_of(words: str, otherwise: Code = Code.SERVER) -> Code:
    """Returns the code for an error message of Pi's."""
    words = _COMPACTION_PREFIX.sub("", words)
    if _FILE_ERROR.match(words):
        return Code.ENGINE_ERROR
    if found := _STATUS.match(words):
        return classify(int(found[1]), words)
    for pattern, status in _STATUS_BY_WORDS:
        if pattern.search(words):
            return classify(status, words)
    return otherwise
