"""Locks folders against other threads and other engines' services."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omniloop.home import make_folder


@contextmanager
def locked(folder: Path, *, is_shared: bool = False) -> Iterator[None]:
    """Waits for the lock. It makes the folder, also if the last holder has removed it."""
    while True:
        with suppress(FileNotFoundError):
            held = os.open(make_folder(folder), os.O_RDONLY)
            fcntl.flock(held, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
            if os.fstat(held).st_nlink:
                break
            os.close(held)
    try:
        yield
    finally:
        os.close(held)
