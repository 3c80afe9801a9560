"""Tries a command, such as a sandbox, and leaves nothing of it behind."""

import errno
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from omniloop.kit.process import keeper

_TIMEOUT_SECONDS = 30


def probe(
    command: Sequence[str | Path], env: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run`: it blocks, and may raise `OSError` or `TimeoutExpired`.

    Bubblewrap exits before its own child, which without a keeper would stay the service's zombie.
    """
    if shutil.which(command[0], path=env.get("PATH", os.defpath)) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(command[0]))
    keepers_end, lifeline = os.pipe()
    try:
        return subprocess.run(
            [sys.executable, "-I", "-S", keeper.__file__, str(keepers_end), *command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=env,
            pass_fds=[keepers_end],
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    finally:
        os.close(keepers_end)
        os.close(lifeline)
