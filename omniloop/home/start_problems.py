"""Lets the supervisor tell the router why an engine that it runs is not serving.

The supervisor writes the problem to a file under `run/problems/` and holds a lock on it. The kernel
drops the lock however the supervisor ends, so a file that can be locked is out of date.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import IO

from omniloop import v1
from omniloop.errors import OmniloopError
from omniloop.home import make_folder
from omniloop.home.locks import try_lock, wait_for_lock


class ProblemFile:
    """The supervisor writes one service's problem through this."""

    def __init__(self, home: Path, service: str) -> None:
        self._path = _path(home, service)
        self._file: IO[str] | None = None

    def write(self, problem: v1.Problem) -> None:
        """Replaces the problem. On a full disk it only withdraws the old one."""
        previous, self._file = self._file, None
        draft = self._path.with_suffix(".draft")
        with suppress(OSError, OmniloopError):
            make_folder(draft.parent)
            draft.write_text(json.dumps({"message": problem.message, "fix": problem.fix}))
            self._file = draft.open()
            wait_for_lock(self._file)
            draft.rename(self._path)
        if previous:
            previous.close()

    def clear(self) -> None:
        """Withdraws the problem, because the service serves or is no longer wanted."""
        if self._file:
            self._file.close()
            self._file = None


def start_problem(home: Path, service: str) -> v1.Problem | None:
    """Returns why a running supervisor has no process of this service, or None if none says."""
    try:
        with _path(home, service).open() as file:
            if try_lock(file, shared=True):
                return None
            fields = json.load(file)
    except OSError:
        return None
    return v1.Problem(message=fields["message"], fix=fields["fix"])


def _path(home: Path, service: str) -> Path:
    return home / "run" / "problems" / f"{service}.json"
