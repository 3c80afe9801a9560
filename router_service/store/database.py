"""Writes to the database in groups: all changes that wait share one transaction and one sync."""

import asyncio
import math
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import structlog

from omniloop.service.status import CallError, Reason
from router_service.store.changes import SessionChanges
from router_service.store.opening import connect_reader, connections
from router_service.store.tables import Tables
from router_service.store.transaction import Callback, Transaction, call_all, is_storage_failure

T = TypeVar("T")

LOCK_NOTICE_SECONDS = 1.0
"""The store reports another program's write lock once it has waited this long for it."""
LOCK_WAIT_SECONDS = 10.0
"""A host's call waits this long for that lock, and is then refused."""

_FIRST_LOCK_PAUSE_SECONDS = 0.002
_LONGEST_LOCK_PAUSE_SECONDS = 0.1
_CHECKPOINT_WAIT_MS = 20

logger = structlog.get_logger()


@dataclass
class _Write:
    change: Callable[[Transaction], Any]
    transaction: Transaction
    outcome: asyncio.Future[Any]
    deadline: float
    result: Any = None

    def apply(self) -> None:
        self.result = self.change(self.transaction)

    def fail(self, error: Exception) -> None:
        call_all(self.transaction.on_rollback)
        if not self.outcome.done():
            self.outcome.set_exception(error)

    def succeed(self) -> None:
        call_all(self.transaction.on_commit)
        if not self.outcome.done():
            self.outcome.set_result(self.result)


class Store:
    """The open database. Changes run in order on the event loop, and a slow sync in a thread."""

    quick_seconds = 0.002
    """While the disk syncs faster than this, a hop to a thread and back would only add delay."""

    def __init__(self, path: Path, writer: sqlite3.Connection, reader: sqlite3.Connection) -> None:
        self.committed = Tables(reader)
        """These tables show what is on disk. Hosts are shown nothing else."""
        self.session_changes = SessionChanges(writer)
        self.problem = ""
        """This says why writes are waiting, while another program keeps the write lock."""
        self.on_problem: Callback = lambda: None
        """The store calls this when a problem begins."""
        self._path = path
        self._writer = writer
        self._tables = Tables(writer)
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Write] = []
        self._writing: asyncio.Task[None] | None = None
        self._stepping = asyncio.Lock()
        self._is_closing = False
        self._should_shrink = False
        self._commit_seconds = 0.0
        self._locked_since: float | None = None
        self._locked_seconds = 0.0
        self._syncer = ThreadPoolExecutor(1, "store")

    @classmethod
    @asynccontextmanager
    async def open(cls, path: Path) -> AsyncIterator[Self]:
        """Opens or makes the database, and closes it after the last write."""
        with connections(path) as (writer, reader):
            store = cls(path, writer, reader)
            try:
                yield store
            finally:
                store._is_closing = True
                if store._writing:
                    await store._writing
                store._syncer.shutdown()

    def unlocked_time(self) -> float:
        """Reads a clock that stands still while the store waits for another program's lock."""
        now = self._loop.time() if self._locked_since is None else self._locked_since
        return now - self._locked_seconds

    def write(
        self, change: Callable[[Transaction], T], *, patient: bool = False
    ) -> asyncio.Future[T]:
        """Makes a change, whole or not at all. It goes ahead even if the caller is cancelled.

        A patient change waits for another program's lock for as long as that lasts.
        """
        outcome: asyncio.Future[T] = self._loop.create_future()
        deadline = math.inf if patient else self._loop.time() + LOCK_WAIT_SECONDS
        transaction = Transaction(self._writer, self._tables)
        self._waiting.append(_Write(change, transaction, outcome, deadline))
        if self._writing is None:
            self._writing = asyncio.create_task(self._write_all())
        return outcome

    def write_unawaited(self, change: Callable[[Transaction], object]) -> None:
        """Makes a patient change whose outcome nobody waits for."""
        self.write(change, patient=True).cancel()

    async def write_in_steps(
        self, step: Callable[[Transaction], bool], *, patient: bool = False
    ) -> None:
        """Does a long job as many small changes, until `step` returns False.

        All such jobs take turns, and each step is followed by a rest as long as the step took. So
        other writes wait for one step at most, and have half of the time.
        """
        has_more = True
        while has_more:
            async with self._stepping:
                started = self.unlocked_time()
                if has_more := await self.write(step, patient=patient):
                    await asyncio.sleep(self.unlocked_time() - started)

    async def read_in_thread(self, read: Callable[[Tables], T]) -> T:
        """Does a long read of what is on disk, off the event loop. It sees one state throughout."""

        def run() -> T:
            with closing(connect_reader(self._path)) as connection:
                connection.execute("BEGIN")
                return read(Tables(connection))

        return await asyncio.to_thread(run)

    def shrink(self) -> None:
        """Gives freed space back to the file system, after the write in progress."""
        self._should_shrink = True

    async def _write_all(self) -> None:
        try:
            while self._waiting:
                await self._write_group()
                if self._should_shrink:
                    self._should_shrink = False
                    await self._off_loop(self._checkpoint)
        finally:
            self._writing = None

    async def _write_group(self) -> None:
        group: list[_Write] = []
        try:
            try:
                if not self._try_to_begin():
                    await self._wait_to_begin()
            finally:
                group, self._waiting = self._waiting, []
            changes_before = self._writer.total_changes
            group = [write for write in group if _apply(write)]
            if self._writer.total_changes == changes_before:
                self._writer.commit()
            elif self._commit_seconds < self.quick_seconds:
                self._commit()
            else:
                await self._off_loop(self._commit)
        except Exception as error:
            for write in group:
                write.fail(_refusal(error))
            self._writer.rollback()
        else:
            for write in group:
                write.succeed()
            self.session_changes.announce()

    def _try_to_begin(self) -> bool:
        """Begins a transaction, or returns False at once if another program has the lock."""
        try:
            self._writer.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                return False
            raise
        return True

    async def _wait_to_begin(self) -> None:
        """Tries until it has the lock, since SQLite cannot say when that is released."""
        problem = (
            f"Another program holds a write lock on {self._path}, so the router cannot write to "
            "it. End that program's transaction."
        )
        since = self._locked_since = self._loop.time()
        pause = _FIRST_LOCK_PAUSE_SECONDS
        try:
            while not self._try_to_begin():
                if self._is_closing:
                    raise CallError(Reason.STORAGE_LOCKED, problem)
                now = self._loop.time()
                if now - since >= LOCK_NOTICE_SECONDS and not self.problem:
                    logger.warning("database_locked", problem=problem)
                    self.problem = problem
                    self.on_problem()
                for write in self._waiting:
                    if write.deadline <= now:
                        write.fail(CallError(Reason.STORAGE_LOCKED, problem))
                self._waiting = [write for write in self._waiting if write.deadline > now]
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_LOCK_PAUSE_SECONDS)
            if self.problem:
                logger.info("database_unlocked", seconds=round(self._loop.time() - since, 1))
        finally:
            self._locked_since = None
            self._locked_seconds += self._loop.time() - since
            self.problem = ""

    def _commit(self) -> None:
        started = time.perf_counter()
        self._writer.commit()
        self._commit_seconds = time.perf_counter() - started

    def _checkpoint(self) -> None:
        try:
            # The router's own reads are over in a moment. Another program's must not hold it up.
            self._writer.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_WAIT_MS}")
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            logger.warning("checkpoint_failed", problem=str(error))
        finally:
            self._writer.execute("PRAGMA busy_timeout = 0")

    async def _off_loop(self, work: Callback) -> None:
        await self._loop.run_in_executor(self._syncer, work)


def _apply(write: _Write) -> bool:
    if error := write.transaction.attempt(write.apply):
        write.fail(error)
    return error is None


def _refusal(error: Exception) -> Exception:
    if not is_storage_failure(error):
        return error
    message = f"The router cannot write to its database ({error}). Free some disk space."
    return CallError(Reason.STORAGE_FULL, message)
