"""Writes in groups: every change that is waiting shares one transaction and one sync."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import structlog

from omniloop.service.status import CallError, Reason
from router_service.store.changes import SessionChanges
from router_service.store.opening import connections
from router_service.store.tables import Tables

T = TypeVar("T")
Callback = Callable[[], object]

_STORAGE_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR")

log = structlog.get_logger()


@dataclass
class Transaction:
    """One change in the making. Its tables show the changes before it, committed or not."""

    tables: Tables
    at_end: list[Callback] = field(default_factory=list)
    """Called last, inside the change."""
    on_commit: list[Callback] = field(default_factory=list)
    """Called once it is on disk. Whatever others can see or act on belongs here."""
    on_rollback: list[Callback] = field(default_factory=list)


@dataclass
class _Write:
    change: Callable[[Transaction], Any]
    transaction: Transaction
    outcome: asyncio.Future[Any]
    result: Any = None

    def fail(self, error: Exception) -> None:
        _call_all(self.transaction.on_rollback)
        if not self.outcome.done():
            self.outcome.set_exception(error)

    def succeed(self) -> None:
        _call_all(self.transaction.on_commit)
        if not self.outcome.done():
            self.outcome.set_result(self.result)


class Store:
    """The open database. Changes run on the event loop, in order; only a slow sync leaves it."""

    quick_seconds = 0.002
    """While the disk syncs faster than this, a hop to a thread and back would only add delay."""

    def __init__(self, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self.committed = Tables(reader)
        """What is on disk. Hosts are shown nothing else."""
        self.session_changes = SessionChanges(writer)
        self._writer = writer
        self._tables = Tables(writer)
        self._waiting: list[_Write] = []
        self._writing: asyncio.Task[None] | None = None
        self._shrink = False
        self._commit_seconds = 0.0
        self._syncer = ThreadPoolExecutor(1, "store")

    @classmethod
    @asynccontextmanager
    async def open(cls, path: Path) -> AsyncIterator[Self]:
        """Opens or makes the database, and closes it after the last write."""
        with connections(path) as (writer, reader):
            store = cls(writer, reader)
            try:
                yield store
            finally:
                if store._writing:
                    await store._writing
                store._syncer.shutdown()

    def write(self, change: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Makes a change, whole or not at all. It goes ahead even if the caller is cancelled."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(change, Transaction(self._tables), outcome))
        if self._writing is None:
            self._writing = asyncio.create_task(self._write_all())
        return outcome

    def write_unawaited(self, change: Callable[[Transaction], object]) -> None:
        """Makes a change whose outcome nobody waits for."""
        self.write(change).cancel()

    def shrink(self) -> None:
        """Gives freed space back to the file system, after the write in progress."""
        self._shrink = True

    async def _write_all(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                await self._write_group(group)
                if self._shrink:
                    self._shrink = False
                    await self._checkpoint()
        finally:
            self._writing = None

    async def _write_group(self, group: list[_Write]) -> None:
        try:
            changes_before = self._writer.total_changes
            self._writer.execute("BEGIN IMMEDIATE")
            group = [write for write in group if self._apply(write)]
            if self._writer.total_changes == changes_before:
                self._writer.commit()
            elif self._commit_seconds < self.quick_seconds:
                self._commit()
            else:
                await self._off_loop(self._commit)
        except sqlite3.Error as error:
            self._writer.rollback()
            for write in group:
                write.fail(_refusal(error))
        else:
            for write in group:
                write.succeed()
            self.session_changes.announce()

    def _commit(self) -> None:
        started = time.perf_counter()
        self._writer.commit()
        self._commit_seconds = time.perf_counter() - started

    def _apply(self, write: _Write) -> bool:
        self._writer.execute("SAVEPOINT change")
        try:
            write.result = write.change(write.transaction)
            for callback in write.transaction.at_end:
                callback()
        except sqlite3.OperationalError:
            raise  # SQLite may have rolled the whole transaction back.
        except Exception as error:
            self._writer.execute("ROLLBACK TO change")
            write.fail(error)
            return False
        self._writer.execute("RELEASE change")
        return True

    async def _checkpoint(self) -> None:
        try:
            # A reader from outside must not hold the router up.
            await self._off_loop(
                lambda: self._writer.executescript(
                    "PRAGMA busy_timeout = 20; PRAGMA wal_checkpoint(TRUNCATE);"
                )
            )
        except sqlite3.Error as error:
            log.warning("checkpoint_failed", problem=str(error))

    async def _off_loop(self, work: Callback) -> None:
        await asyncio.get_running_loop().run_in_executor(self._syncer, work)


def _refusal(error: sqlite3.Error) -> Exception:
    if not error.sqlite_errorname.startswith(_STORAGE_ERRORS):
        return error
    message = f"The router cannot write to its database ({error}). Free some disk space."
    return CallError(Reason.STORAGE_FULL, message)


def _call_all(callbacks: list[Callback]) -> None:
    for callback in callbacks:
        try:
            callback()
        except Exception:
            log.exception("callback_failed")
