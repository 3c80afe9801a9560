"""Lets the supervisor tell the router why an engine is not serving.

The supervisor writes the problems to a file under `run/` and holds a lock on it. The kernel drops
the lock however the supervisor ends, so a file that can be locked is out of date.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import IO

from omniloop import v1
from omniloop.home.locks import try_lock, wait_for_lock


class ProblemFile:
    """The supervisor publishes its engines' problems through this."""

    def __init__(self, home: Path) -> None:
        self._path = _path(home)
        self._file: IO[bytes] | None = None

    def write(self, problems: dict[str, str]) -> None:
        """Replaces the message for each engine id. On a full disk the old ones just go."""
        previous, self._file = self._file, None
        draft = self._path.with_suffix(".draft")
        with suppress(OSError):
            draft.write_text(json.dumps(problems), encoding="utf-8")
            self._file = draft.open("rb+")
            wait_for_lock(self._file)
            draft.rename(self._path)
        if previous:
            previous.close()

    def close(self) -> None:
        """Withdraws the problems."""
        if self._file:
            self._file.close()


def start_problem(home: Path, engine_id: str) -> v1.Problem | None:
    """Returns why the supervisor has no process of this engine, or None if none is known."""
    try:
        with _path(home).open("rb") as file:
            message = None if try_lock(file, shared=True) else json.load(file).get(engine_id)
    except OSError:
        return None
    return v1.Problem(message=message) if message else None


def _path(home: Path) -> Path:
    return home / "run" / "start-problems"
