"""Finds the native programs that engines and tests need, or fetches them from conda-forge."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.install.environment import Progress, installing, run_installer, share_dir

_CONDA_CLIENTS = ("micromamba", "mamba", "conda")
_VERSION_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Program:
    """Describes a program, and the ways to get it."""

    command: str
    conda_package: str
    by_hand: str
    """This follows the word "Install" in the advice for a machine with no conda client."""
    minimum_version: tuple[int, ...] = ()
    """This is compared with the first dotted number that `COMMAND --version` prints."""

    @property
    def conda_spec(self) -> str:
        """Gives the package with its version bound, as conda takes it."""
        if not self.minimum_version:
            return self.conda_package
        return f"{self.conda_package}>={'.'.join(map(str, self.minimum_version))}"


NODE = Program("node", "nodejs", "Node.js 22.19 or newer (https://nodejs.org)", (22, 19))
BUBBLEWRAP = Program("bwrap", "bubblewrap", "bubblewrap (Debian, Ubuntu: apt install bubblewrap)")
SOCAT = Program("socat", "socat", "socat (Debian, Ubuntu: apt install socat)")
RIPGREP = Program("rg", "ripgrep", "ripgrep (Debian, Ubuntu: apt install ripgrep)")
GRPCURL = Program("grpcurl", "grpcurl", "grpcurl (https://github.com/fullstorydev/grpcurl)")


def bin_dir() -> Path:
    """Returns a folder for a child's PATH. It holds only a way to each fetched program."""
    return share_dir() / "bin"


def find(program: Program) -> Path | None:
    """Returns the fetched copy, or else the first one on PATH that is new enough."""
    for folder in (bin_dir(), *map(Path, os.get_exec_path())):
        # A relative entry would let the current folder, perhaps a stranger's, supply the program.
        if folder.is_absolute() and _fits(program, folder / program.command):
            return folder / program.command
    return None


def ensure(program: Program, progress: Progress) -> Path:
    """Finds the program, or fetches it from conda-forge, or says what to install."""
    if found := find(program):
        return found
    client = next(filter(None, map(shutil.which, _CONDA_CLIENTS)), None)
    if client is None:
        raise OmniloopError(
            f"Found no suitable {program.command}. Install {program.by_hand}, or put micromamba "
            "or conda on PATH so that omniloop can fetch it; then try again."
        )
    with installing(program.command, progress):
        # Whoever held the lock before us may have fetched it.
        return find(program) or _fetch(program, client, progress)


def install_sandbox_tools(progress: Progress) -> None:
    """Gets bubblewrap, with which the kit confines every engine's tools on Linux."""
    if sys.platform == "linux":
        ensure(BUBBLEWRAP, progress)


def _fits(program: Program, path: Path) -> bool:
    if shutil.which(path) is None:
        return False
    if not program.minimum_version:
        return True
    try:
        output = subprocess.check_output(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_VERSION_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return False
    version = re.search(rb"\d+(\.\d+)+", output)
    if version is None:
        return False
    return tuple(map(int, version[0].split(b"."))) >= program.minimum_version


def _fetch(program: Program, client: str, progress: Progress) -> Path:
    progress(f"Fetching {program.conda_spec} from conda-forge")
    # Conda writes a prefix's path into its files, so it cannot be built aside and moved.
    # The link, made last, is what marks it as complete.
    prefix = share_dir() / "conda" / program.conda_package
    link = bin_dir() / program.command
    link.unlink(missing_ok=True)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [client, "create", "--yes", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge", program.conda_spec]
    advice = f"Try again, or install {program.by_hand}."
    try:
        run_installer(program.command, command, os.environ)
    except OmniloopError as error:
        raise OmniloopError(f"{error} {advice}") from error
    executable = prefix / "bin" / program.command
    if not _fits(program, executable):
        raise OmniloopError(f"conda-forge's {program.command} does not run here. {advice}")
    bin_dir().mkdir(exist_ok=True)
    link.symlink_to(executable)
    return link
