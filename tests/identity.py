"""Runs a command as root or as an ordinary user, whichever of the two runs the tests.

The other one is made with a user namespace. The command gets that user id and its capabilities,
or none, while it can still read this checkout and this Python, wherever they are.
"""

import os
import subprocess
from functools import cache

import pytest

IDENTITIES = ("root", "user")
OWN_IDENTITY = "root" if os.geteuid() == 0 else "user"


def become(identity):
    """The words to put before the command."""
    if identity == OWN_IDENTITY:
        return []
    require_user_namespaces()
    number = 0 if identity == "root" else 1000
    return ["unshare", f"--map-user={number}", f"--map-group={number}"]


def require_user_namespaces():
    """Leaves the test out where an ordinary user may make none, as on stock Ubuntu."""
    if problem := _problem_with_user_namespaces():
        pytest.skip(f"It needs user namespaces, or root: {problem}")


@cache
def _problem_with_user_namespaces():
    command = ["unshare", "--map-root-user", "--net", "true"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stderr.strip()


def require_root(why):
    """Leaves the test out for an ordinary user. `why` says what it does that takes root."""
    if OWN_IDENTITY != "root":
        pytest.skip(f"It needs root: {why}")
