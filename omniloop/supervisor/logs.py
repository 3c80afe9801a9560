"""Carries the services' logs to the supervisor's stderr, and that to a file of bounded size."""

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omniloop.limits import MIB

MAX_LINE_BYTES = MIB
MAX_FILE_BYTES = 8 * MIB

_MAX_HELD_LINES = 1000
_LAST_LINES_SECONDS = 1


class LogForwarder:
    """Holds lines back until it is released, so that a start that fails ends in one line."""

    def __init__(self) -> None:
        self._held: deque[bytes] = deque(maxlen=_MAX_HELD_LINES)
        self._is_released = False
        self._lock = threading.Lock()

    def add(self, line: bytes) -> None:
        """Takes a line. Any thread may call this."""
        with self._lock:
            self._held.append(line)
            self._flush()

    def release(self) -> None:
        """Writes the lines that were held, and from now on each line as it comes."""
        with self._lock:
            self._is_released = True
            self._flush()

    def _flush(self) -> None:
        while self._is_released and self._held:
            line = self._held.popleft()
            # A full disk or a closed pipe must not block the service that is logging.
            with suppress(OSError), open(sys.stderr.fileno(), "wb", closefd=False) as stderr:
                stderr.write(line)


@contextmanager
def stderr_in_file(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Empties the file and sends stderr to it. A full file is renamed to `NAME.1`."""
    older = path.with_name(f"{path.name}.1")
    older.unlink(missing_ok=True)
    path.write_bytes(b"")
    reading, writing = os.pipe()

    def copy() -> None:
        with os.fdopen(reading, "rb") as lines:
            while line := lines.readline(MAX_LINE_BYTES):
                with suppress(OSError):
                    if file.tell() + len(line) > max_bytes:
                        start_again()
                    file.write(line)

    def start_again() -> None:
        with suppress(FileNotFoundError):
            path.rename(older)
        with path.open("ab") as fresh:
            os.dup2(fresh.fileno(), file.fileno(), inheritable=False)

    with path.open("ab", buffering=0) as file:
        copying = threading.Thread(target=copy, daemon=True)
        copying.start()
        os.dup2(writing, sys.stderr.fileno())
        os.close(writing)
        try:
            yield
        finally:
            # This closes the pipe, and lets a traceback on the way out reach the file.
            os.dup2(file.fileno(), sys.stderr.fileno())
            copying.join(_LAST_LINES_SECONDS)
