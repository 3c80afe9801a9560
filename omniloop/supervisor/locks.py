"""Who supervises a home, and who needs its services. A lock ends with its holder."""

import time
from enum import StrEnum
from pathlib import Path
from typing import IO

from omniloop.errors import OmniloopError
from omniloop.home import make_folder
from omniloop.home.locks import try_lock

# `is_locked` takes a lock for an instant, which must not be mistaken for a holder.
_ATTEMPTS = 5
_ATTEMPT_PAUSE_SECONDS = 0.02


class Lock(StrEnum):
    """The lock files of a home."""

    UP = "up"
    """Held by `omniloop up`."""
    ON_DEMAND = "on-demand"
    """Held by the supervisor that a command starts when nothing runs."""
    SERVICES = "services"
    """Held by whichever of those two runs the services."""
    USERS = "users"
    """Shared by the commands that talk to the router."""

    def open(self, home: Path) -> IO[bytes]:
        """The file, not yet locked. Closing it lets go."""
        path = make_folder(control_folder(home)) / f"{self}.lock"
        try:
            return path.open("ab")
        except OSError as error:
            raise OmniloopError(f"Cannot open {path}: {error.strerror}.") from error

    def is_held(self, home: Path) -> bool:
        """Whether a process holds it for itself alone."""
        with self.open(home) as file:
            return is_locked(file)


def control_folder(home: Path) -> Path:
    """Holds the locks and the orders."""
    return home / "run" / "supervisor"


def is_locked(file: IO[bytes]) -> bool:
    """Whether another holds the file for itself alone. If not, we share it until it is closed."""
    return not try_lock(file, shared=True)


def take(file: IO[bytes], attempts: int = _ATTEMPTS) -> bool:
    """Locks the file for us alone, unless another holds it."""
    for _ in range(attempts - 1):
        if try_lock(file):
            return True
        time.sleep(_ATTEMPT_PAUSE_SECONDS)
    return try_lock(file)
