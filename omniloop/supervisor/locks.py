"""Locks say who supervises a home, and who needs its services. A lock ends with its holder."""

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
    """A home has one lock file for each of these."""

    UP = "up"
    """`omniloop up` holds this."""
    ON_DEMAND = "on-demand"
    """The supervisor that a command starts when nothing runs holds this."""
    SERVICES = "services"
    """Whichever of those two runs the services holds this."""
    USERS = "users"
    """The commands that talk to the router share this."""

    def open(self, home: Path) -> IO[bytes]:
        """Opens the file without locking it. Closing the file releases any lock on it."""
        path = make_folder(control_folder(home)) / f"{self}.lock"
        try:
            return path.open("ab")
        except OSError as error:
            raise OmniloopError(f"Cannot open {path}: {error.strerror}.") from error

    def is_held(self, home: Path) -> bool:
        """Tells whether a process holds the lock for itself alone."""
        try:
            # Opening it for writing would wake the supervisor, which watches this folder.
            with (control_folder(home) / f"{self}.lock").open("rb") as file:
                return is_locked(file)
        except FileNotFoundError:
            return False


def control_folder(home: Path) -> Path:
    """Returns the folder that holds the locks and the requests to the supervisor."""
    return home / "run" / "supervisor"


def is_locked(file: IO[bytes]) -> bool:
    """Tells whether another holds the file alone. If not, the caller shares it until it closes."""
    return not try_lock(file, shared=True)


def take(file: IO[bytes], attempts: int = _ATTEMPTS) -> bool:
    """Locks the file for the caller alone and returns True, unless another holds it."""
    for _ in range(attempts - 1):
        if try_lock(file):
            return True
        time.sleep(_ATTEMPT_PAUSE_SECONDS)
    return try_lock(file)
