"""Runs git outside the sandbox, so that it starts no other program and reaches no network."""

import os
import subprocess
from typing import BinaryIO

from omniloop.kit.environment import child_environment

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never")


class GitError(OSError):
    """Git has failed, and this holds its words."""

    def __init__(self, words: str, output: bytes = b"") -> None:
        super().__init__(words)
        self.output = output


class GitTimeoutError(GitError):
    """Git has not finished in time."""


def git(
    folder: str,
    *arguments: str,
    given: bytes | BinaryIO = b"",
    seconds: float = 600,
    **variables: str,
) -> bytes:
    """Runs git on the repository in `folder`, with `given` as its input, and returns its output."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    env = child_environment() | {"GIT_DIR": folder, "GIT_NO_REPLACE_OBJECTS": "1"} | variables
    env["PATH"] = os.pathsep.join(filter(os.path.isabs, os.get_exec_path(env)))
    try:
        ran = subprocess.run(
            ["git", *settings, *arguments],
            input=given if isinstance(given, bytes) else None,
            stdin=None if isinstance(given, bytes) else given,
            capture_output=True,
            env=env,
            cwd="/",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise GitTimeoutError(f"git did not finish in {seconds:g} s") from None
    if ran.returncode:
        raise GitError(" ".join(ran.stderr.decode(errors="replace").split()), ran.stdout)
    return ran.stdout
