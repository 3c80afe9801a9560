"""Makes the names of tools and the ids of calls fit what every provider accepts."""

import re
from hashlib import sha256

from omniloop.content.ids import new_id

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64
_MAX_ID_LENGTH = 40  # OpenAI's Chat Completions has the lowest limit.


def tool_name(name: str) -> str:
    """Returns the name as it is, or else one that is always the same for it."""
    return _fitted(name, _MAX_NAME_LENGTH)


def call_id(given: str) -> str:
    """Returns the id as it is, or else one that is always the same for it."""
    return _fitted(given, _MAX_ID_LENGTH)


def short_call_id(given: str) -> str:
    """Like `call_id`, but keeps odd characters, as some open models read their own ids."""
    return given if 0 < len(given) <= _MAX_ID_LENGTH else call_id(given)


class DistinctIds:
    """Gives each call of one reply an id that no other call of its conversation has."""

    def __init__(self, request: bytes) -> None:
        self._request = request
        self._given: set[str] = set()

    def __len__(self) -> int:
        return len(self._given)

    def take(self, proposed: object) -> str:
        """Returns the provider's id if that will do, or else a new one."""
        if (
            not isinstance(proposed, str)
            or not proposed
            or proposed in self._given
            or b'"%b"' % proposed.encode(errors="replace") in self._request
        ):
            proposed = f"call_{new_id()}"
        self._given.add(proposed)
        return proposed


def _fitted(text: str, limit: int) -> str:
    if 0 < len(text) <= limit and not _UNSAFE.search(text):
        return text
    digest = sha256(text.encode(errors="replace")).hexdigest()[:12]
    return f"{_UNSAFE.sub('_', text)[: limit - len(digest) - 1]}_{digest}"
