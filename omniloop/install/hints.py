"""Makes shell commands for error messages. Each acts on this environment, activated or not."""

import shlex
import sys
import sysconfig
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement


def extra_command(extra: str) -> str:
    """Returns the command that installs an extra's pinned runtime.

    It names the runtime, not `omniloop[extra]`: on PyPI that name is not ours.
    """
    pins = [
        f"{requirement.name}{requirement.specifier}"
        for requirement in map(Requirement, metadata.requires("omniloop") or ())
        if _is_added_by(extra, requirement)
    ]
    if not pins:
        raise ValueError(f"omniloop has no extra {extra!r} with anything to install here")
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *pins])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *pins])


def cli_command(*args: str) -> str:
    """Returns the command that runs this environment's `omniloop` with these arguments."""
    return shlex.join([str(Path(sysconfig.get_path("scripts"), "omniloop")), *args])


def _is_added_by(extra: str, requirement: Requirement) -> bool:
    marker = requirement.marker
    return bool(marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}))
