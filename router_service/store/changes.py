"""Finds out which sessions a write has changed, as hosts see them."""

import sqlite3
from collections.abc import Callable

_IS_SHOWN = "(SELECT hidden IS NULL FROM sessions WHERE id = new.session_id)"
_NOT_INDEXING = "(old.indexed_time, old.indexed_seq) IS (new.indexed_time, new.indexed_seq)"
# Triggers, so that no query can forget to tell. They are the connection's, and not in the file.
_CHANGES = (
    ("INSERT ON sessions", "new.hidden IS NULL", "new.id"),
    (
        "UPDATE ON sessions",
        f"(new.hidden IS NULL OR old.hidden IS NULL) AND {_NOT_INDEXING}",
        "new.id",
    ),
    ("INSERT ON turns", _IS_SHOWN, "new.session_id"),
    ("UPDATE OF state, open_interactions, cancelled ON turns", _IS_SHOWN, "new.session_id"),
)


class SessionChanges:
    """Gathers ids while the writer works. Some may be of changes that were rolled back."""

    def __init__(self, writer: sqlite3.Connection) -> None:
        self.listeners: list[Callable[[set[str]], None]] = []
        self._changed: set[str] = set()
        writer.create_function("note_change", 1, self._changed.add)
        for number, (change, condition, session_id) in enumerate(_CHANGES):
            writer.execute(
                f"""CREATE TEMP TRIGGER change_{number} AFTER {change} WHEN {condition}
                BEGIN SELECT note_change({session_id}); END"""
            )

    def announce(self) -> None:
        """Tells the listeners, once the changes are on disk."""
        if self._changed:
            for listener in self.listeners:
                listener(self._changed)
            self._changed.clear()
