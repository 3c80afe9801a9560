"""Ids for sessions, turns, messages and the rest."""

import secrets
from collections import OrderedDict


def new_id() -> str:
    """Returns 96 random bits as hex, which is safe in a path, a URL and a shell."""
    return secrets.token_hex(12)


class RecentIds:
    """A set of ids that forgets the oldest when it has more than `limit`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._ids: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, some_id: str) -> bool:
        return some_id in self._ids

    def add(self, some_id: str) -> None:
        """Remembers an id."""
        self._ids[some_id] = None
        if len(self._ids) > self._limit:
            self._ids.popitem(last=False)

    def discard(self, some_id: str) -> None:
        """Forgets an id, if it is there."""
        self._ids.pop(some_id, None)
