"""Classifies a failed model call, which Pi gives as one string whose form depends on the API."""

import re

from omniloop.failures import Code, classify, status_in

_COMPACTION_PREFIX = re.compile(r"^Compaction failed: ([\w ]+ failed: )?")
# Pi's failure to save its session also comes as a failed reply: "ENOSPC: no space left ...".
_FILE_ERROR = re.compile(r"E[A-Z]{2,}: ")
_STATUS = re.compile(r"(?:[\w. -]+ \(|[\w ]+: )?([45]\d\d)\b")

_NO_LOGIN = re.compile(r"No API key|No model|its login", re.IGNORECASE)
_NO_REPLY = re.compile(
    r"terminated|connection|socket|fetch failed|stream ended|timed out|aborted|ECONN", re.IGNORECASE
)


def code_of(words: str, otherwise: Code = Code.SERVER) -> Code:
    """Returns the code for an error message of Pi's."""
    words = _COMPACTION_PREFIX.sub("", words)
    if _FILE_ERROR.match(words):
        return Code.ENGINE_ERROR
    if found := _STATUS.match(words):
        return classify(int(found[1]), words)
    if _NO_LOGIN.search(words):
        return Code.AUTH
    code = classify(status_in(words), words)
    return otherwise if code is Code.TRANSPORT and not _NO_REPLY.search(words) else code
