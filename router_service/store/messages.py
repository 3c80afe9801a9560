"""The finished messages: a view of the logs, for paging and for plain SQL."""

import zlib
from collections.abc import Generator
from contextlib import closing

from omniloop import v1
from router_service.store.table import Table, enum_word

_FASTEST = 1


class Messages(Table):
    """The `messages` table. `data` is the compressed `Message`; the rest is for people."""

    def add(self, session_id: str, event: v1.Event) -> None:
        """Stores the message that an event holds."""
        message = event.message
        self._run(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)",
            session_id,
            event.seq,
            event.turn_id,
            message.id,
            enum_word(v1.Role, message.role),
            "\n\n".join(filter(None, map(_readable, message.content))),
            zlib.compress(message.SerializeToString(), _FASTEST),
        )

    def after(self, session_id: str, seq: int) -> Generator[tuple[int, v1.Message]]:
        """The messages after a `seq`, oldest first, each with its own."""
        rows = self._execute(
            "SELECT seq, data FROM messages WHERE session_id = ? AND seq > ? ORDER BY seq",
            (session_id, seq),
        )
        with closing(rows):
            for own_seq, data in rows:
                yield own_seq, v1.Message.FromString(zlib.decompress(data))

    def roles(self, session_id: str) -> list[tuple[int, str]]:
        """The `seq` and the role of each message, oldest first."""
        return self._all(
            "SELECT seq, role FROM messages WHERE session_id = ? ORDER BY seq", session_id
        )

    def get(self, session_id: str, seq: int) -> v1.Message:
        """The message that has this `seq`."""
        sql = "SELECT data FROM messages WHERE session_id = ? AND seq = ?"
        return v1.Message.FromString(zlib.decompress(self._value(sql, session_id, seq)))

    def has(self, session_id: str, after_seq: int, message_id: str) -> bool:
        """Whether the log has this message after a `seq`."""
        sql = "SELECT 1 FROM messages WHERE session_id = ? AND seq > ? AND id = ?"
        return bool(self._value(sql, session_id, after_seq, message_id))

    def copy(self, session_id: str, up_to_seq: int, new_session_id: str) -> None:
        """Gives another session the messages up to a `seq`."""
        self._run(
            """INSERT INTO messages SELECT ?, seq, turn_id, id, role, text, data FROM messages
            WHERE session_id = ? AND seq <= ?""",
            new_session_id,
            session_id,
            up_to_seq,
        )


def _readable(block: v1.ContentBlock) -> str:
    if block.HasField("tool_call"):
        return f"[{block.tool_call.name}] {block.tool_call.title}"
    return block.text
