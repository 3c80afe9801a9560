"""Gives each Claude Code process a scratch folder, and removes those that a killed service left."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from omniloop.home.locks import try_lock, wait_for_lock
from omniloop.kit.tool_sandbox import hidden_temp_folder


class TemporaryFiles:
    """The temporary files of one process.

    A locked file in `records` names them, so that the next service can remove those of a dead one.
    """

    def __init__(self, records: Path, cwd: Path) -> None:
        # It holds sockets. Given a longer path, Claude Code shares one folder among all sessions.
        self.scratch = Path(tempfile.mkdtemp(prefix="", dir=hidden_temp_folder()))
        records.mkdir(parents=True, exist_ok=True)
        self._record = (records / self.scratch.name).open("w+", encoding="utf-8")
        wait_for_lock(self._record)
        # A service of release 0.1.0 may read this during an upgrade, and needs `cwd`.
        json.dump({"scratch": str(self.scratch), "cwd": str(cwd)}, self._record)
        self._record.flush()

    def remove(self) -> None:
        """Removes them. Call it in a thread, once the process is gone."""
        if not self._record.closed:
            with self._record:
                _remove(self._record)


def remove_abandoned(records: Path) -> None:
    """Removes the files whose record no live service holds. Call it in a thread."""
    for path in records.glob("*"):
        with suppress(OSError, ValueError), path.open(encoding="utf-8") as record:
            # An empty record's writer has yet to lock it.
            if path.stat().st_size and try_lock(record):
                _remove(record)


def _remove(record: IO[str]) -> None:
    record.seek(0)
    shutil.rmtree(json.load(record)["scratch"], ignore_errors=True)
    Path(record.name).unlink(missing_ok=True)
