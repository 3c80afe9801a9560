"""Keeps what omniloop fetches in a folder of this Python environment."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home.locks import try_lock, wait_for_lock

Progress = Callable[[str], None]
"""An installer calls this with one line about each slow step, before the step starts."""

INSTALLER_TIMEOUT_SECONDS = 1800


def share_dir() -> Path:
    """Returns the folder that holds everything that omniloop fetches."""
    return Path(sys.prefix, "share", "omniloop")


@contextmanager
def installing(name: str, progress: Progress) -> Iterator[None]:
    """Keeps other processes from installing `name`, and turns file errors into ours."""
    try:
        share_dir().mkdir(parents=True, exist_ok=True)
        with (share_dir() / f"{name}.lock").open("w") as lock:
            if not try_lock(lock):
                progress(f"Waiting for another process that is installing {name}")
                wait_for_lock(lock)
            yield
    except OSError as error:
        raise OmniloopError(f"Cannot install {name} into {share_dir()}: {error}") from error


def run_installer(name: str, command: Sequence[str], env: Mapping[str, str]) -> None:
    """Runs a package manager. Its output goes to a log, which a failure names."""
    log_path = share_dir() / f"{name}.log"
    with log_path.open("w", encoding="utf-8") as log:
        print("$", shlex.join(command), file=log, flush=True)
        try:
            status = subprocess.call(
                command,
                cwd=share_dir(),
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=INSTALLER_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            outcome = f"gave no result in {INSTALLER_TIMEOUT_SECONDS} seconds"
        else:
            if status == 0:
                return
            outcome = f"exited with status {status}"
    raise OmniloopError(
        f"Could not install {name}: {Path(command[0]).name} {outcome} (its output: {log_path})."
    )
