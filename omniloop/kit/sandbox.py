"""Confines a whole process, for an engine with no sandbox of its own. Only writes are limited."""

import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from omniloop.install import programs
from omniloop.kit.probe import probe
from omniloop.kit.process import sandbox_landlock

_SANDBOX_EXEC = Path("/usr/bin/sandbox-exec")


class Backend(ABC):
    """One way to confine a process and all that it starts."""

    name: ClassVar[str]

    @abstractmethod
    def launcher(self, writable: Sequence[Path]) -> list[str]:
        """The words to put before a command, so that it can write only to these.

        Each is the real path of a file or a folder that exists. A file cannot be replaced.
        """

    def works(self) -> bool:
        """Tries it. Containers and distributions switch these features off in many ways."""
        try:
            trial = probe([*self.launcher([]), "/bin/sh", "-c", ":"], env={})
        except (OSError, subprocess.TimeoutExpired):
            return False
        return trial.returncode == 0


class Bubblewrap(Backend):
    """Read-only mounts, and a view of no other process. It needs user namespaces, or root."""

    name = "bubblewrap"

    def __init__(self, program: Path) -> None:
        self._program = program

    def launcher(self, writable: Sequence[Path]) -> list[str]:
        words = [str(self._program), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
        for path in map(str, writable):
            words += ["--bind", path, path]
        words += ["--unshare-pid", "--die-with-parent", "--cap-drop", "ALL"]
        if sandbox_landlock.is_root():
            words += ["--cap-add", "CAP_DAC_OVERRIDE"]
        return [*words, "--"]


class Landlock(Backend):
    """Linux 6.2 or newer, also in a container. It does not stop changes to modes and times."""

    name = "landlock"

    def launcher(self, writable: Sequence[Path]) -> list[str]:
        return [sys.executable, "-I", sandbox_landlock.__file__, *map(str, writable), "--"]


class Seatbelt(Backend):
    """macOS. This has never been run there."""

    name = "seatbelt (untried)"

    def launcher(self, writable: Sequence[Path]) -> list[str]:
        # Paths go in as parameters, so that none is read as part of the profile.
        parameters = [f"-DWRITABLE_{index}={path}" for index, path in enumerate(writable)]
        grants = "".join(f' (subpath (param "WRITABLE_{index}"))' for index in range(len(writable)))
        profile = (
            "(version 1) (allow default) (deny file-write*) "
            f'(allow file-write* (literal "/dev/null") (subpath "/dev/fd"){grants})'
        )
        return [str(_SANDBOX_EXEC), "-p", profile, *parameters, "--"]


def find_backend() -> Backend | None:
    """The strictest backend that works here. It starts processes, so call it in a thread."""
    return next((backend for backend in _installed() if backend.works()), None)


def _installed() -> Iterator[Backend]:
    if bwrap := programs.find(programs.BUBBLEWRAP):
        yield Bubblewrap(bwrap)
    if find_spec("landlock"):
        yield Landlock()
    if _SANDBOX_EXEC.exists():
        yield Seatbelt()
