"""What the classes that hold each table's SQL share."""

import sqlite3
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any


class Table:
    """The queries about one thing, on one connection."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def _one(self, sql: str, *parameters: object) -> Any:
        """The first row, or None."""
        cursor = self._execute(sql, parameters)
        try:
            return cursor.fetchone()
        finally:
            # A statement left open would pin the reader to an old snapshot.
            cursor.close()

    def _value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self._one(sql, *parameters)
        return row[0] if row else None

    def _all(self, sql: str, *parameters: object) -> list[Any]:
        return self._execute(sql, parameters).fetchall()

    def _run(self, sql: str, *parameters: object) -> None:
        self._execute(sql, parameters)


def now(later_by: timedelta = timedelta()) -> str:
    """The time, as it is stored."""
    return time_text(datetime.now(UTC) + later_by)


def time_text(time: datetime) -> str:
    """A time in UTC, as text that people can read and SQL can compare."""
    return time.isoformat(timespec="microseconds")


@lru_cache
def enum_word(enum: Any, value: int) -> str:
    """A wire enum's value as people write it: `SANDBOX_MODE_READ_ONLY` is "read-only"."""
    if value not in enum.values():
        return str(value)
    name: str = enum.Name(value)
    return name.removeprefix(_prefix(enum)).lower().replace("_", "-")


@lru_cache
def enum_value(enum: Any, word: str) -> Any:
    """The inverse of `enum_word`, for a value that this release knows."""
    return enum.Value(_prefix(enum) + word.upper().replace("-", "_"))


def _prefix(enum: Any) -> str:
    zero: str = enum.Name(0)
    return zero.removesuffix("UNSPECIFIED")
