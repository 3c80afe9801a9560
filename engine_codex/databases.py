"""Two corrections to the databases that Codex keeps in its CODEX_HOME. Both functions block."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from omniloop.failures import Code
from omniloop.kit.driver import EngineError

_ROLLOUTS = "/sessions/"


def repair_rollout_paths(codex_home: Path) -> None:
    """Makes Codex look for rollouts in `codex_home`, even if that has been moved or copied.

    Codex notes each rollout's absolute path, and believes the note. After a move it would find
    nothing there. In a copy it would write to the original's rollouts, and delete them.
    """
    rollouts = f"{codex_home.resolve()}{_ROLLOUTS}"

    def repair(database: sqlite3.Connection) -> None:
        stale = database.execute(
            "SELECT id, rollout_path FROM threads WHERE instr(rollout_path, ?) != 1", (rollouts,)
        ).fetchall()
        database.executemany(
            "UPDATE threads SET rollout_path = ? WHERE id = ?",
            ((rollouts + path.rpartition(_ROLLOUTS)[2], thread_id) for thread_id, path in stale),
        )

    _change(codex_home, "state", "threads", repair)


def discard_traces(codex_home: Path) -> None:
    """Empties the table of Codex's own traces, and makes it ignore new rows.

    Codex adds tens of kilobytes in each turn, and removes old rows only when it starts. It has no
    setting to stop that. The traces are for its feedback command, which is switched off.
    """

    def discard(database: sqlite3.Connection) -> None:
        database.execute(
            "CREATE TRIGGER IF NOT EXISTS omniloop_discard BEFORE INSERT ON logs "
            "BEGIN SELECT RAISE(IGNORE); END"
        )
        database.execute("DELETE FROM logs")

    _change(codex_home, "logs", "logs", discard)


def _change(
    codex_home: Path, name: str, table: str, change: Callable[[sqlite3.Connection], None]
) -> None:
    for path in codex_home.glob(f"{name}_*.sqlite"):
        try:
            with closing(sqlite3.connect(path)) as database, database:
                # The table is missing if Codex was killed during its first start.
                if database.execute("SELECT 1 FROM pragma_table_info(?)", (table,)).fetchall():
                    change(database)
        except sqlite3.OperationalError as error:
            raise EngineError(Code.ENGINE_ERROR, f"Cannot update {path}: {error}.") from error
        except sqlite3.DatabaseError:
            pass  # Codex cannot read a damaged database either, and builds a new one.
