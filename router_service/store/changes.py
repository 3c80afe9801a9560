"""Which sessions a write has changed, as hosts see them."""

import sqlite3
from collections.abc import Callable

# Triggers, so that no query can forget to tell. They are the connection's, and not in the file.
_CHANGES = (
    ("INSERT ON sessions", "new.id"),
    ("UPDATE ON sessions", "new.id"),
    ("DELETE ON sessions", "old.id"),
    ("INSERT ON turns", "new.session_id"),
    ("UPDATE OF state, open_interactions ON turns", "new.session_id"),
)


class SessionChanges:
    """Gathers ids while the writer works. Some may be of changes that were rolled back."""

    def __init__(self, writer: sqlite3.Connection) -> None:
        self.listeners: list[Callable[[set[str]], None]] = []
        self._changed: set[str] = set()
        writer.create_function("note_change", 1, self._changed.add)
        for number, (change, session_id) in enumerate(_CHANGES):
            writer.execute(
                f"""CREATE TEMP TRIGGER change_{number} AFTER {change}
                BEGIN SELECT note_change({session_id}); END"""
            )

    def announce(self) -> None:
        """Tells the listeners, once the changes are on disk."""
        if self._changed:
            for listener in self.listeners:
                listener(self._changed)
            self._changed.clear()
