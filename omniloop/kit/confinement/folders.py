"""Makes the folders of a session's sandbox."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from omniloop.failures import Code
from omniloop.home.locks import try_lock
from omniloop.kit.confinement import variables
from omniloop.kit.driver import EngineError
from omniloop.kit.tool_sandbox import HIDDEN_TEMP_FOLDER, hidden_temp_folder

CACHE_NAME = "sandbox-cache"


class Folders:
    """Those in the session's folder last as long as it does, and the others until `remove`."""

    def __init__(self, session_folder: Path, cache_in: Path | None = None) -> None:
        own = session_folder.resolve()
        self.scratch = own / "tmp"
        self.cache = (cache_in or own).resolve() / CACHE_NAME
        self.git_copies = own / "sandbox-git"
        self.blank_file = own / "sandbox-blank"
        # The name never changes, as the model may remember paths under it.
        self.private = HIDDEN_TEMP_FOLDER / hashlib.sha256(os.fsencode(own)).hexdigest()[:12]
        self.scratch_link = self.private / "tmp"
        self.socket = self.private / "runner"
        self._lock: int | None = None

    def make(self) -> None:
        """Makes them, or raises `EngineError`."""
        try:
            hidden_temp_folder()
            for folder in (self.scratch, self.git_copies):
                folder.mkdir(exist_ok=True)
            with suppress(FileExistsError):
                self.cache.mkdir()
                variables.link_settings(str(self.cache))
            if not self.blank_file.exists():
                self.blank_file.touch(0)
            shutil.rmtree(self.private, ignore_errors=True)
            self.private.mkdir(0o700)
            self._lock = os.open(self.private, os.O_RDONLY)
            try_lock(self._lock)
            self.scratch_link.symlink_to(self.scratch)
        except OSError as error:
            message = f"The sandbox cannot use {error.filename}: {error.strerror}."
            raise EngineError(Code.SANDBOX_UNAVAILABLE, message) from error

    def remove(self) -> None:
        """Removes the folder with the short name."""
        if self._lock is not None:
            shutil.rmtree(self.private, ignore_errors=True)
            os.close(self._lock)
            self._lock = None


def remove_abandoned() -> None:
    """Removes the folders that killed services have left. It blocks."""
    with suppress(OSError):
        for folder in hidden_temp_folder().iterdir():
            with suppress(OSError):
                os.lstat(folder / "tmp")  # Its maker has locked it by the time that this is there.
                lock = os.open(folder, os.O_RDONLY)
                if try_lock(lock):
                    shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)
