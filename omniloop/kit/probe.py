"""Tries a command, such as a sandbox, and leaves nothing of it behind."""

import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from omniloop.kit.process import subreaper

_TIMEOUT_SECONDS = 30


def probe(
    command: Sequence[str | Path],
    env: Mapping[str, str],
    cwd: str | None = None,
    given: str = "",
    timeout: float = _TIMEOUT_SECONDS,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end. It blocks, and may raise `OSError` or `TimeoutExpired`.

    The command runs under a subreaper. Bubblewrap exits before its own child does, and that child
    would otherwise stay a zombie of the service.
    """
    if shutil.which(command[0], path=env.get("PATH", os.defpath)) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(command[0]))
    read_end, stop_pipe = os.pipe()
    try:
        return subprocess.run(
            [sys.executable, "-I", "-S", subreaper.__file__, str(read_end), *command],
            input=given,
            capture_output=True,
            text=True,
            errors="replace",
            env=env,
            cwd=cwd,
            pass_fds=[read_end],
            timeout=timeout,
            check=False,
        )
    finally:
        os.close(read_end)
        os.close(stop_pipe)
