"""Claude Code's own sandbox, which confines shell commands and nothing else."""

import os
import subprocess
import sys

from omniloop import v1
from omniloop.install import cli_command
from omniloop.install.programs import BUBBLEWRAP, SOCAT, find
from omniloop.kit.driver import SessionSpec
from omniloop.kit.native import Json
from omniloop.kit.probe import probe
from omniloop.vocabulary import Sandbox

BACKEND = "seatbelt" if sys.platform == "darwin" else "bubblewrap"

_TRIAL = ("--ro-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "true")
_ONLY_UNCONFINED = "Claude Code can run only with danger-full-access here"


def settings(spec: SessionSpec) -> Json:
    """The `sandbox` table of the session's settings."""
    if spec.sandbox is Sandbox.DANGER_FULL_ACCESS:
        return {"enabled": False}
    return {
        "enabled": True,
        "failIfUnavailable": True,  # or it would warn, and run commands unconfined
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": spec.ask,
        "filesystem": {"denyWrite": [str(spec.cwd)] if spec.sandbox is Sandbox.READ_ONLY else []},
    }


def policy(spec: SessionSpec) -> Json:
    """The managed `sandbox` table that stops a trusted workspace's settings from widening it.

    Claude Code ignores them if no command may leave the sandbox, or else under this one policy.
    """
    may_leave = spec.ask and spec.sandbox is not Sandbox.DANGER_FULL_ACCESS
    return {"network": {"allowManagedDomainsOnly": True}} if may_leave else {}


def problem() -> v1.Problem | None:
    """Why it cannot work on this machine. This blocks: it makes a trial sandbox."""
    if BACKEND == "seatbelt":
        return None
    bubblewrap = find(BUBBLEWRAP)
    if bubblewrap is None or find(SOCAT) is None:
        return v1.Problem(
            message=f"{_ONLY_UNCONFINED}: its sandbox needs bubblewrap and socat.",
            fix=cli_command("install", "sandbox"),
        )
    try:
        trial = probe([bubblewrap, *_TRIAL], {"PATH": os.defpath})
    except (OSError, subprocess.TimeoutExpired) as error:
        return v1.Problem(message=f"{_ONLY_UNCONFINED}: {error}")
    if trial.returncode == 0:
        return None
    words = " ".join(trial.stderr.split())
    return v1.Problem(
        message=f"{_ONLY_UNCONFINED}: {words}. Let this user create user namespaces, and retry."
    )
