"""Removes the files that Claude Code makes outside its session's folder, and leaves if killed.

They are a scratch folder, and placeholders in the workspace. The sandbox protects paths such as
`.bashrc` and git's `config.lock` by mounting over them, so it makes an empty, read-only file
wherever one does not exist. If those stayed, they would be committed, or would lock git's config.
"""

import json
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from omniloop.home.locks import try_lock, wait_for_lock
from omniloop.kit.git import git_folders

_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".ripgreprc", ".mcp.json"),
    *(".gitconfig", ".gitmodules", ".idea", ".vscode", ".claude/*"),
)
_BLANK = (stat.S_IFREG | 0o444, 0)  # a placeholder's mode and size


class TemporaryFiles:
    """The temporary files of one process.

    A locked file in `records` names them, so that the next service can remove those of a dead one.
    """

    def __init__(self, records: Path, cwd: Path) -> None:
        # It holds sockets. Given a longer path, Claude Code shares one folder among all sessions.
        self.scratch = Path(tempfile.mkdtemp(prefix="omniloop-", dir="/tmp"))
        records.mkdir(parents=True, exist_ok=True)
        self._record = (records / self.scratch.name).open("w+", encoding="utf-8")
        wait_for_lock(self._record)
        json.dump({"scratch": str(self.scratch), "cwd": str(cwd)}, self._record)
        self._record.flush()

    def remove(self) -> None:
        """Removes them. Call it in a thread, once the process is gone."""
        if not self._record.closed:
            with self._record:
                _remove(self._record)


def remove_abandoned(records: Path) -> None:
    """Removes the files whose record no live service holds. Call it in a thread."""
    for path in records.glob("*"):
        with suppress(OSError, ValueError), path.open(encoding="utf-8") as record:
            # An empty record's writer has yet to lock it.
            if path.stat().st_size and try_lock(record):
                _remove(record)


def _remove(record: IO[str]) -> None:
    record.seek(0)
    places = json.load(record)
    shutil.rmtree(places["scratch"], ignore_errors=True)
    placeholders = list(_placeholders(Path(places["cwd"])))
    # Unlinking one would also take its mount out of another session's sandbox.
    in_use = _sandbox_arguments() if placeholders else set()
    for placeholder in placeholders:
        if str(placeholder) not in in_use:
            with suppress(OSError):
                placeholder.unlink()
    Path(record.name).unlink(missing_ok=True)


def _placeholders(cwd: Path) -> Iterator[Path]:
    candidates = [path for pattern in _PLACEHOLDERS for path in cwd.glob(pattern)]
    if git := git_folders(cwd):  # A linked worktree's is in the main repository.
        candidates.append(git.common / "config.lock")
    for path in candidates:
        with suppress(OSError):
            file = path.lstat()
            if (file.st_mode, file.st_size) == _BLANK and not path.parent.is_symlink():
                yield path


def _sandbox_arguments() -> set[str]:
    sandboxes = (
        it for it in psutil.process_iter(["name", "cmdline"]) if it.info["name"] == "bwrap"
    )
    return {argument for sandbox in sandboxes for argument in sandbox.info["cmdline"] or ()}
