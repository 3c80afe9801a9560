"""What a running Claude Code has on disk outside its session's folder, and cannot tidy if killed.

That is a scratch folder, and placeholders in the workspace. The sandbox protects paths such as
`.bashrc` and `.git/config.lock` by mounting over them, so it makes an empty, read-only file
wherever one does not exist. Left there, they would be committed, or lock git's config.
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

_PLACEHOLDERS = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc", ".ripgreprc", ".mcp.json"),
    *(".gitconfig", ".gitmodules", ".git/config.lock", ".idea", ".vscode", ".claude/*"),
)
_BLANK = (stat.S_IFREG | 0o444, 0)  # a placeholder's mode and size


class Footprint:
    """One process's. A locked note in `notes` lets the next service clear up after a dead one."""

    def __init__(self, notes: Path, cwd: Path) -> None:
        # It holds sockets. Given a longer path, Claude Code shares one folder among all sessions.
        self.scratch = Path(tempfile.mkdtemp(prefix="omniloop-", dir="/tmp"))
        notes.mkdir(parents=True, exist_ok=True)
        self._note = (notes / self.scratch.name).open("w+", encoding="utf-8")
        wait_for_lock(self._note)
        json.dump({"scratch": str(self.scratch), "cwd": str(cwd)}, self._note)
        self._note.flush()

    def clear(self) -> None:
        """Call it once the process is gone. It blocks."""
        if not self._note.closed:
            with self._note:
                _clear(self._note)


def clear_abandoned(notes: Path) -> None:
    """Clears the footprints that no live service holds. It blocks."""
    for path in notes.glob("*"):
        with suppress(OSError, ValueError), path.open(encoding="utf-8") as note:
            # An empty note's writer has yet to lock it.
            if path.stat().st_size and try_lock(note):
                _clear(note)


def _clear(note: IO[str]) -> None:
    note.seek(0)
    places = json.load(note)
    shutil.rmtree(places["scratch"], ignore_errors=True)
    placeholders = list(_placeholders(Path(places["cwd"])))
    # Unlinking one would also take its mount out of another session's sandbox.
    in_use = _sandbox_arguments() if placeholders else set()
    for placeholder in placeholders:
        if str(placeholder) not in in_use:
            with suppress(OSError):
                placeholder.unlink()
    Path(note.name).unlink(missing_ok=True)


def _placeholders(cwd: Path) -> Iterator[Path]:
    for pattern in _PLACEHOLDERS:
        for path in cwd.glob(pattern):
            with suppress(OSError):
                file = path.lstat()
                if (file.st_mode, file.st_size) == _BLANK and not path.parent.is_symlink():
                    yield path


def _sandbox_arguments() -> set[str]:
    sandboxes = (
        it for it in psutil.process_iter(["name", "cmdline"]) if it.info["name"] == "bwrap"
    )
    return {argument for sandbox in sandboxes for argument in sandbox.info["cmdline"] or ()}
