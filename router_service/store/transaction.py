"""One change to the database, with the callbacks that follow from it."""

import sqlite3
from collections.abc import Callable

import structlog

from router_service.store.tables import Tables

Callback = Callable[[], object]

_STORAGE_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR")

logger = structlog.get_logger()


class Transaction:
    """One change in the making. Its tables show the changes before it, committed or not."""

    def __init__(self, connection: sqlite3.Connection, tables: Tables) -> None:
        self.tables = tables
        self.on_flush: list[Callback] = []
        """These write what is held in memory. They are called before and after each attempt."""
        self.on_commit: list[Callback] = []
        """These are called once the change is on disk. What others can see or act on goes here."""
        self.on_rollback: list[Callback] = []
        """These make memory agree with the database again if the change is undone."""
        self._connection = connection

    def attempt(self, part: Callback) -> Exception | None:
        """Makes part of the change. If that raises, it undoes only that part and returns the error.

        A failure of the storage itself is raised, because no other part could succeed either.
        """
        self._flush()
        commits, rollbacks = len(self.on_commit), len(self.on_rollback)
        self._connection.execute("SAVEPOINT part")
        fault = None
        try:
            part()
            self._flush()
        except Exception as error:
            if is_storage_failure(error) or not self._connection.in_transaction:
                raise
            self._connection.execute("ROLLBACK TO part")
            call_all(self.on_rollback[rollbacks:])
            del self.on_flush[:], self.on_commit[commits:], self.on_rollback[rollbacks:]
            fault = error
        self._connection.execute("RELEASE part")
        return fault

    def _flush(self) -> None:
        while self.on_flush:
            self.on_flush.pop()()


def is_storage_failure(error: Exception) -> bool:
    """Tells whether SQLite failed because the disk is full or cannot be written."""
    return getattr(error, "sqlite_errorname", "").startswith(_STORAGE_ERRORS)


def call_all(callbacks: list[Callback]) -> None:
    """Calls each callback. One that raises is logged, and does not stop the others."""
    for callback in callbacks:
        try:
            callback()
        except Exception:
            logger.exception("callback_failed")
