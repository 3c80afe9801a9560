"""Limits what a whole process may write, for an engine that has no sandbox of its own.

An engine that does have one can ask here whether bubblewrap works on this machine.
"""

import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from omniloop import v1
from omniloop.install import cli_command, programs
from omniloop.kit.probe import probe
from omniloop.kit.process import sandbox_landlock

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_SANDBOX_EXEC = Path("/usr/bin/sandbox-exec")
_READ_ONLY_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid")


class Backend(ABC):
    """One way to confine a process and all that it starts."""

    name: ClassVar[str]

    @abstractmethod
    def launcher(self, writable: Sequence[Path]) -> list[str]:
        """Returns the words to put before a command, so that it can write only to `writable`.

        Each entry is the real path of a file or a folder that exists. The command can change
        such a file, but cannot replace it.
        """

    def works(self) -> bool:
        """Tries the backend, as containers and distributions switch it off in many ways."""
        return not _why_it_fails(self.launcher([]))


class Bubblewrap(Backend):
    """Mounts the system read-only and hides other processes. It needs user namespaces, or root."""

    name = "bubblewrap"

    def __init__(self, program: Path) -> None:
        self._program = program

    def launcher(self, writable: Sequence[Path]) -> list[str]:
        words = [*bubblewrap_command(self._program), *_READ_ONLY_SYSTEM]
        for path in map(str, writable):
            words += ["--bind", path, path]
        return [*words, "--die-with-parent", "--"]


class Landlock(Backend):
    """Works on Linux 6.2 or newer, even in a container. It lets files' modes and times change."""

    name = "landlock"

    def launcher(self, writable: Sequence[Path]) -> list[str]:
        return [sys.executable, "-I", sandbox_landlock.__file__, *map(str, writable), "--"]


class Seatbelt(Backend):
    """Uses the sandbox of macOS. It has never been run there."""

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
    """Returns the strictest backend that works here. Call it in a thread."""
    return next((backend for backend in _installed() if backend.works()), None)


def bubblewrap_command(program: Path | None = None) -> list[str]:
    """Returns the first words of a bubblewrap command: the program, and what it must give up.

    By default the program is the installed one, or else the path where omniloop would install it.
    """
    program = program or programs.find(programs.BUBBLEWRAP)
    program = program or programs.bin_dir() / programs.BUBBLEWRAP.command
    # Root could mount / writable again. It keeps only the power to use other users' files.
    kept = ["--cap-add", "CAP_DAC_OVERRIDE"] if sandbox_landlock.is_root() else []
    return [str(program), "--cap-drop", "ALL", *kept]


def bubblewrap_problem(*options: str) -> v1.Problem | None:
    """Says why bubblewrap cannot make a sandbox here, if it cannot. Call it in a thread.

    The trial has read-only mounts, its own process ids, and any `options`, such as `--unshare-net`.
    """
    if (program := programs.find(programs.BUBBLEWRAP)) is None:
        return v1.Problem(
            message="bubblewrap is not installed.", fix=cli_command("install", "sandbox")
        )
    if reason := _why_it_fails([*bubblewrap_command(program), *_READ_ONLY_SYSTEM, *options, "--"]):
        fix = apparmor_fix()
        advice = "AppArmor must allow it." if fix else "Let this user create user namespaces."
        return v1.Problem(message=f"bubblewrap cannot run here ({reason}). {advice}", fix=fix)
    return None


def apparmor_fix() -> str:
    """Returns the command that lets our bubblewrap make namespaces, if AppArmor forbids that.

    Ubuntu 24.04 does. A profile holds for one path, which need not be /usr/bin/bwrap.
    """
    program = programs.find(programs.BUBBLEWRAP)
    if not (program and APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1"):
        return ""
    rule = "flags=(unconfined) { userns, }"
    profile = f'abi <abi/4.0>, profile omniloop-bwrap "{program.resolve()}" {rule}'
    path = "/etc/apparmor.d/omniloop-bwrap"
    return f"echo {shlex.quote(profile)} | sudo tee {path} && sudo apparmor_parser -r {path}"


def _why_it_fails(launcher: Sequence[str]) -> str:
    try:
        trial = probe([*launcher, "/bin/sh", "-c", ":"], env={})
    except OSError as error:
        return str(error)
    except subprocess.TimeoutExpired:
        return "it hangs"
    if trial.returncode == 0:
        return ""
    return " ".join(trial.stderr.split()) or f"it exits with status {trial.returncode}"


def _installed() -> Iterator[Backend]:
    if bwrap := programs.find(programs.BUBBLEWRAP):
        yield Bubblewrap(bwrap)
    if find_spec("landlock"):
        yield Landlock()
    if _SANDBOX_EXEC.exists():
        yield Seatbelt()
