"""Keeps the full-text index of titles, prompts and replies.

It holds no text of its own. An entry's id is its session's number and its message's `seq`, or 0 for
the title. To delete an entry takes the very text that was added, so `_spaced` must never change.
"""

import re
import sqlite3
from contextlib import closing

from omniloop.limits import MAX_INDEXED_CHARACTERS
from router_service.store.table import STEP_BYTES, STEP_ROWS, Table

SEQ_BITS = 36

# Thai, Japanese, Chinese and Korean, which do not part their words or endings with spaces.
_UNSPACED = re.compile(
    "([\u0e01-\u0e5b\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff])"
)
_FROM_FULL_WIDTH = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F) if chr(wide).isalnum()}
_TERM = re.compile(r'"([^"]*)"|([^\s"]+)')
_SHORTEST_PREFIX = 3
_STEP_CHARACTERS = STEP_BYTES // 8  # Indexing is that much slower than copying.
_MERGED_PAGES = 100
_STALE = """FROM sessions INDEXED BY sessions_to_index
    WHERE indexed_time IS NOT update_time AND hidden IS NULL"""
_TEXTS = f"""SELECT seq, substr(text, 1, {MAX_INDEXED_CHARACTERS}) FROM messages
    WHERE session_id = ? AND role != 'tool'"""


def queries_for(search: str) -> list[str]:
    """Returns a query for each word or quoted phrase. Nothing in them acts as an operator."""
    queries = []
    for phrase, word in _TERM.findall(search.replace("\0", " ")):
        if any(map(str.isalnum, text := phrase or word)):
            is_prefix = len(word) >= _SHORTEST_PREFIX and word[-_SHORTEST_PREFIX:].isalnum()
            queries.append(f'"{_spaced(text)}"' + "*" * is_prefix)
    return queries


class Words(Table):
    """The `words` table, which follows the others by a moment."""

    def is_behind(self) -> bool:
        """Tells whether a session has changed since it was indexed."""
        return bool(self._value(f"SELECT 1 {_STALE}"))

    def index_some(self) -> bool:
        """Indexes one step's worth, and tells whether more may be left."""
        room = _STEP_CHARACTERS
        while room > 0 and (session := self._one(f"SELECT * {_STALE}")):
            if session["title"] != session["indexed_title"]:
                self._remove(session, 0, session["indexed_title"])
                self._add(session, 0, session["title"])
            reached = session["indexed_seq"]
            rows = self._execute(f"{_TEXTS} AND seq > ? ORDER BY seq", (session["id"], reached))
            with closing(rows):
                while room > 0 and (row := rows.fetchone()):
                    reached, text = row
                    self._add(session, reached, text)
                    room -= _cost(text)
            self._run(
                """UPDATE sessions SET indexed_title = title, indexed_seq = ?,
                indexed_time = iif(?, update_time, NULL) WHERE id = ?""",
                *(reached, room > 0, session["id"]),
            )
            room -= _cost(session["title"])
        return room <= 0

    def delete_some(self, session_id: str) -> bool:
        """Deletes one step's worth of a session's entries. Returns False if there were none."""
        session = self._one("SELECT * FROM sessions WHERE id = ?", session_id)
        if not session or session["indexed_title"] is None:
            return False
        room, left = _STEP_CHARACTERS, session["indexed_seq"]
        rows = self._execute(f"{_TEXTS} AND seq <= ? ORDER BY seq DESC", (session_id, left))
        with closing(rows):
            while room > 0 and (row := rows.fetchone()):
                self._remove(session, *row)
                room, left = room - _cost(row[1]), row[0] - 1
        if room > 0:
            self._remove(session, 0, session["indexed_title"])
            self._run("UPDATE sessions SET indexed_title = NULL WHERE id = ?", session_id)
            self._run("UPDATE settings SET has_deleted_words = 1")
        self._run("UPDATE sessions SET indexed_seq = ? WHERE id = ?", left, session_id)
        return True

    def has_deleted_words(self) -> bool:
        """Tells whether the file still has words of a deleted session. Only a merge drops them."""
        return bool(self._value("SELECT has_deleted_words FROM settings"))

    def merge_some(self) -> bool:
        """Does one step of a merge of the whole index, and tells whether more is left."""
        # The flag is 1 until a merge begins, which takes a negative count, and 2 while it runs.
        is_first = self._value("SELECT has_deleted_words FROM settings") == 1
        before = self._value("SELECT total_changes()")
        pages = -_MERGED_PAGES if is_first else _MERGED_PAGES
        self._run("INSERT INTO words (words, rank) VALUES ('merge', ?)", pages)
        has_more: bool = self._value("SELECT total_changes()") - before > 1
        self._run("UPDATE settings SET has_deleted_words = ?", 2 * has_more)
        return has_more

    def _add(self, session: sqlite3.Row, seq: int, text: str) -> None:
        sql = "INSERT INTO words (rowid, text) VALUES (?, ?)"
        self._run(sql, session["number"] << SEQ_BITS | seq, _spaced(text))

    def _remove(self, session: sqlite3.Row, seq: int, text: str | None) -> None:
        if text is not None:
            sql = "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)"
            self._run(sql, session["number"] << SEQ_BITS | seq, _spaced(text))


def _spaced(text: str) -> str:
    """Makes each such character a word, so that any run of them is found as a phrase."""
    return _UNSPACED.sub(r" \1 ", text.translate(_FROM_FULL_WIDTH))


def _cost(text: str) -> int:
    return len(text) + _STEP_CHARACTERS // STEP_ROWS
