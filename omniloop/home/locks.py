"""Locks on open files and folders.

Closing the file releases its lock, and the kernel does that however the holder ends. So a lock
also tells whether the process that took it is still alive.
"""

import fcntl
from typing import IO, Any

Lockable = int | IO[Any]


def try_lock(file: Lockable, *, shared: bool = False) -> bool:
    """Takes the lock and returns True, or returns False at once if another holder is in the way."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(file: Lockable, *, shared: bool = False) -> None:
    """Takes the lock, and blocks for as long as another holder is in the way."""
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
