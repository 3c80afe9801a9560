"""Passes the services' logs on to our stderr."""

import sys
import threading
from collections import deque
from contextlib import suppress

_MAX_HELD_LINES = 1000


class LogRelay:
    """Holds lines back until it is opened, so that a start that fails ends in one line."""

    def __init__(self) -> None:
        self._held: deque[bytes] = deque(maxlen=_MAX_HELD_LINES)
        self._is_open = False
        self._lock = threading.Lock()

    def add(self, line: bytes) -> None:
        """Takes a line, from any thread."""
        with self._lock:
            self._held.append(line)
            self._flush()

    def open(self) -> None:
        """Writes what was held, and from now on each line as it comes."""
        with self._lock:
            self._is_open = True
            self._flush()

    def _flush(self) -> None:
        while self._is_open and self._held:
            # A full disk or a closed pipe must not block the service that is logging.
            with suppress(OSError), open(sys.stderr.fileno(), "wb", closefd=False) as stderr:
                stderr.write(self._held.popleft())
