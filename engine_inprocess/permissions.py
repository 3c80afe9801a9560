"""What confines dsh's shell. The plugin's `files.mjs` confines its file tools."""

import asyncio
import os
import subprocess
import sys

from omniloop import v1
from omniloop.install import cli_command, programs
from omniloop.kit.native import Json
from omniloop.kit.probe import probe

BACKEND = "bubblewrap" if sys.platform == "linux" else "Seatbelt"

_PROBE = ("--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid", "--proc", "/proc", "true")


def sandbox_config() -> Json:
    """For dsh's sandbox plugin. It rules out dsh's fallback, Landlock with all of /tmp open."""
    if BACKEND != "bubblewrap":
        return {}
    return {"runnerCommand": _bubblewrap(), "runnerFailureSignatures": ["bwrap: "]}


async def sandbox_problem() -> v1.Problem | None:
    """Why the shell cannot be confined here, if it cannot."""
    if BACKEND != "bubblewrap":
        return None
    try:
        trial = await asyncio.to_thread(probe, [*_bubblewrap(), *_PROBE], {"PATH": os.defpath})
    except OSError:
        return v1.Problem(
            message="dsh confines its shell with bubblewrap, which is not installed.",
            fix=cli_command("install", "sandbox"),
        )
    except subprocess.TimeoutExpired:
        return v1.Problem(message="bubblewrap, which dsh confines its shell with, hangs here.")
    if trial.returncode:
        return v1.Problem(
            message=f"bubblewrap cannot run here ({' '.join(trial.stderr.split())}). "
            "Let this user make user namespaces."
        )
    return None


def _bubblewrap() -> list[str]:
    path = programs.find(programs.BUBBLEWRAP) or programs.bin_dir() / programs.BUBBLEWRAP.command
    # Root would keep the power to mount / writable again. It keeps only that to use others' files.
    as_root = ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE"] if os.geteuid() == 0 else []
    return [str(path), *as_root]
