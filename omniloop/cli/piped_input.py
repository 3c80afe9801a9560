"""Reads stdin for a command that has a prompt already, if that input is meant for the command.

A shell hands its own stdin to each command, as in `while read` loops. To read that would take the
lines that the loop has yet to see.
"""

import fcntl
import io
import os
import select
import stat
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

PATIENCE_SECONDS = 3

# These start one command and read nothing themselves.
_WRAPPERS = {"timeout", "time", "uv", "uvx", "pipx", "poetry", "stdbuf", "flock"}
_ADVICE = 'To read it, end the prompt with "-". To ignore it, add `< /dev/null`.'


def read_if_ours(most_bytes: int, warn: Callable[[str], None]) -> bytes:
    """Returns the input, or nothing. It warns if it leaves out what might be meant for it."""
    try:
        fd = sys.stdin.fileno()
    except io.UnsupportedOperation:  # A program has put its own text there.
        return sys.stdin.buffer.read(most_bytes)
    status = os.fstat(fd)
    is_file = stat.S_ISREG(status.st_mode)
    if not (is_file or stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)):
        return b""
    if is_file:
        # If another reader is part way through, it is a loop's. A later reader still gets it all.
        return b"" if os.lseek(fd, 0, os.SEEK_CUR) else os.pread(fd, most_bytes, 0)
    if _is_inherited(status):
        is_ready = select.select([fd], [], [], 0)[0]
        if not is_ready or any(fcntl.ioctl(fd, termios.FIONREAD, bytes(4))):
            warn(f"Stdin was not read, as it may be the calling program's. {_ADVICE}")
        return b""
    if not select.select([fd], [], [], PATIENCE_SECONDS)[0]:
        warn(f"Stdin was silent for {PATIENCE_SECONDS} s, and was not read. {_ADVICE}")
        return b""
    return sys.stdin.buffer.read(most_bytes)


def _is_inherited(ours: os.stat_result) -> bool:
    """Where that cannot be seen, as without /proc, it counts as inherited."""
    pid = os.getppid()
    with suppress(OSError):
        while pid and os.path.samestat(Path(f"/proc/{pid}/fd/0").stat(), ours):
            start, _, rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")
            if os.fsdecode(start.partition(b"(")[2]) not in _WRAPPERS:
                return True
            pid = int(rest.split()[1])
        return False
    return True
