"""The backends that can confine a whole process, and what to do if bubblewrap does not work.

Most engines need none of this, and use `omniloop.kit.tool_sandbox`.
"""

import re
import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from omniloop import v1
from omniloop.failures import Code
from omniloop.install import cli_command, programs
from omniloop.kit.driver import EngineError
from omniloop.kit.probe import probe
from omniloop.kit.process import sandbox_landlock

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
CONTAINER_SIGNS = (Path("/.dockerenv"), Path("/run/.containerenv"))
# By default Docker forbids namespaces, mounts, and a new /proc beside the one that it has masked.
_DOCKER_FIX = (
    " ".join(
        [
            "docker run",
            *(f"--security-opt {it}=unconfined" for it in ("seccomp", "apparmor", "systempaths")),
        ]
    )
    + " ..."
)
_ADMIN_CAPABILITIES = 1 << 12 | 1 << 21  # CAP_NET_ADMIN and CAP_SYS_ADMIN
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

    def hiding_launcher(
        self, writable: Sequence[Path], readable: Sequence[Path], hidden: Sequence[Path]
    ) -> list[str]:
        """Is like `launcher`, and also hides paths, except for the others that lie under them."""
        raise NotImplementedError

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
        return self.hiding_launcher(writable, (), ())

    def hiding_launcher(
        self, writable: Sequence[Path], readable: Sequence[Path], hidden: Sequence[Path]
    ) -> list[str]:
        for path in hidden:
            if inside := next((root for root in writable if path.is_relative_to(root)), None):
                message = f"Landlock cannot hide {path}, since tools may write to {inside}."
                raise EngineError(
                    Code.SANDBOX_UNAVAILABLE, f"{message} Move it, or use bubblewrap."
                )
        marked = [*(f"read={path}" for path in readable), *(f"hide={path}" for path in hidden)]
        return [sys.executable, "-I", sandbox_landlock.__file__, *map(str, writable), *marked, "--"]


class Seatbelt(Backend):
    """Uses the sandbox of macOS. It has never been run there."""

    name = "seatbelt (untried)"

    def launcher(self, writable: Sequence[Path]) -> list[str]:
        return self.hiding_launcher(writable, (), ())

    def hiding_launcher(
        self, writable: Sequence[Path], readable: Sequence[Path], hidden: Sequence[Path]
    ) -> list[str]:
        rules = dict.fromkeys(readable, "(allow file-read* {0}) (deny file-write* {0})")
        rules |= dict.fromkeys(writable, "(allow file-read* file-write* {0})")
        rules |= dict.fromkeys(hidden, "(deny file-read-data file-write* {0})")
        # A later rule wins. Paths go in as parameters, so that none is read as part of the profile.
        paths = list(enumerate(sorted(rules)))
        profile = (
            "(version 1) (allow default) (deny file-write*) "
            '(allow file-write* (literal "/dev/null") (subpath "/dev/fd")) '
        )
        profile += " ".join(
            rules[path].format(f'(subpath (param "PATH_{n}"))') for n, path in paths
        )
        return [
            str(_SANDBOX_EXEC),
            "-p",
            profile,
            *(f"-DPATH_{n}={path}" for n, path in paths),
            "--",
        ]


def find_backend(*, lesser_only: bool = False) -> Backend | None:
    """Returns the strictest backend that works, or the next after bubblewrap. It blocks."""
    tried = (it for it in _installed() if not (lesser_only and isinstance(it, Bubblewrap)))
    return next((backend for backend in tried if backend.works()), None)


def bubblewrap_command(program: Path | None = None) -> list[str]:
    """Returns the first words of a bubblewrap command: the program, and what it must give up.

    By default the program is the installed one, or else the path where omniloop would install it.
    """
    program = program or programs.find(programs.BUBBLEWRAP)
    program = program or programs.bin_dir() / programs.BUBBLEWRAP.command
    # Root could mount / writable again. It keeps only the power to use other users' files.
    kept = ["--cap-add", "CAP_DAC_OVERRIDE"] if sandbox_landlock.is_root() else []
    if kept and not _may_make_namespaces():  # bubblewrap takes it for granted that root may.
        kept.append("--unshare-user")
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
        return explain_failure(program, reason)
    return None


def explain_failure(program: Path, reason: str) -> v1.Problem:
    """Returns the problem of a bubblewrap that has failed, with the fix that suits this machine."""
    if any(sign.exists() for sign in CONTAINER_SIGNS):
        advice, fix = "Start the container with three more options.", _DOCKER_FIX
    elif fix := apparmor_fix(program):
        advice = "AppArmor must allow it."
    else:
        advice, fix = "Let this user create user namespaces.", _user_namespaces_fix()
    return v1.Problem(message=f"bubblewrap cannot run here ({reason}). {advice}", fix=fix)


def apparmor_fix(program: Path | None = None) -> str:
    """Returns the command that lets our bubblewrap make namespaces, if AppArmor forbids that.

    Ubuntu 24.04 does. A profile holds for one path, which need not be /usr/bin/bwrap.
    """
    program = program or programs.find(programs.BUBBLEWRAP)
    if not (program and APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1"):
        return ""
    rule = "flags=(unconfined) { userns, }"
    # Each environment has a bubblewrap of its own, and one's profile must not replace another's.
    name = f"omniloop-bwrap-{sha256(bytes(program.resolve())).hexdigest()[:8]}"
    profile = f'abi <abi/4.0>, profile {name} "{program.resolve()}" {rule}'
    path = f"/etc/apparmor.d/{name}"
    return f"echo {shlex.quote(profile)} | sudo tee {path} && sudo apparmor_parser -r {path}"


def _user_namespaces_fix() -> str:
    for name, value in (
        ("kernel.unprivileged_userns_clone", 1),
        ("user.max_user_namespaces", 15000),
    ):
        switch = Path("/proc/sys", name.replace(".", "/"))
        if switch.exists() and switch.read_text().strip() == "0":
            return f"sudo sysctl -w {name}={value}"
    return ""


def _may_make_namespaces() -> bool:
    status = Path("/proc/self/status")
    held = re.search(r"CapEff:\s*(\w+)", status.read_text()) if status.exists() else None
    return not held or int(held[1], 16) & _ADMIN_CAPABILITIES == _ADMIN_CAPABILITIES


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
