"""Opens the database, for one router at a time and only if this release understands it."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlite_utils import Database

from omniloop.errors import OmniloopError
from omniloop.home.locks import try_lock
from omniloop.limits import MIB
from router_service.store.schema import migrations

_OLDEST_SQLITE = (3, 37)  # STRICT tables
_PRAGMAS = (
    # It takes effect only in a new file. Freed pages go back to the file system.
    "auto_vacuum = FULL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    f"journal_size_limit = {8 * MIB}",
    # Savepoints must not need a temporary folder.
    "temp_store = MEMORY",
)


@contextmanager
def connections(path: Path) -> Iterator[tuple[sqlite3.Connection, sqlite3.Connection]]:
    """A connection for writing and one for reading, on a database that is up to date."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise OmniloopError(f"The router needs SQLite 3.37 or newer, not {sqlite3.sqlite_version}.")
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(path.with_suffix(".lock").open("a"))
            if not try_lock(lock):
                raise OmniloopError(f"Another router has {path} open.")
            path.touch(mode=0o600)
            writer = stack.enter_context(closing(_connect(path)))
            _migrate(path, writer)
            reader = stack.enter_context(closing(_connect(path)))
            reader.execute("PRAGMA query_only = ON")
        except OSError as error:
            raise OmniloopError(f"Cannot open {path}: {error.strerror}.") from error
        except sqlite3.Error as error:
            raise OmniloopError(f"Cannot open {path}: {error}.") from error
        writer.row_factory = reader.row_factory = sqlite3.Row
        yield writer, reader


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)


def _migrate(path: Path, connection: sqlite3.Connection) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    db = Database(connection, execute_plugins=False)
    known = {migration.name for migration in migrations.pending(Database(memory=True))}
    if unknown := [done.name for done in migrations.applied(db) if done.name not in known]:
        raise OmniloopError(
            f"{path} was written by a newer omniloop (migration {unknown[0]}). Upgrade this one."
        )
    migrations.apply(db)
