"""What an engine's home remembers of one session, and the lock on it."""

import asyncio
import os
import shutil
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from omniloop.failures import Code
from omniloop.home import make_folder
from omniloop.home.locks import try_lock
from omniloop.kit.driver import EngineError

_LOCK_POLL_SECONDS = 0.02
_REMEMBERED_TURNS = 1000
# Long enough that no other process can be about to lock it.
_UNUSED_SECONDS = 60


class SessionRecord:
    """The folder `sessions/ID`. Reading needs no lock; running the session does."""

    def __init__(self, sessions: Path, session_id: str) -> None:
        self._folder = sessions / session_id
        self.native_folder = self._folder / "native"
        self._wish = self._folder / "wanted"
        self._lock: int | None = None
        self._recent_turns: deque[str] = deque(maxlen=_REMEMBERED_TURNS)

    @property
    def is_wanted(self) -> bool:
        """Whether another process has asked for the lock since we took it."""
        return os.path.exists(self._wish)  # noqa: PTH110 (`Path.exists` can raise)

    async def lock(self) -> None:
        """Waits until no other process on this home has the session, as during an upgrade."""
        while self._lock is None and not self._try_lock():
            with suppress(OSError):
                self._wish.touch()
            await asyncio.sleep(_LOCK_POLL_SECONDS)

    def unlock(self) -> None:
        """Lets another process have the session."""
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def native_ref(self) -> str | None:
        """What resumes the session, if it has been opened."""
        with self._reporting():
            path = self._folder / "native_ref"
            return path.read_text(encoding="utf-8") if path.exists() else None

    def save_native_ref(self, native_ref: str) -> None:
        """Replaces the reference, durably."""
        with self._reporting():
            draft = self._folder / "native_ref.draft"
            with draft.open("w", encoding="utf-8") as file:
                file.write(native_ref)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(draft.with_suffix(""))

    def forget_native_ref(self) -> None:
        """Makes the session one that has never been prompted."""
        with self._reporting():
            (self._folder / "native_ref").unlink(missing_ok=True)

    def claim_turn(self, turn_id: str) -> bool:
        """Notes that a turn is starting. False if it has started before, in any process."""
        if turn_id in self._recent_turns:
            return False
        # Not synced: after a power cut, the router closes the turn by its epoch.
        with self._reporting(), (self._folder / "turns").open("a", encoding="utf-8") as file:
            print(turn_id, file=file)
        self._recent_turns.append(turn_id)
        return True

    def delete(self) -> None:
        """Removes the folder with the native state in it. The lock goes with it."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self.unlock()

    def delete_if_unused(self) -> None:
        """Removes a folder that was left by a session which was opened and never prompted."""
        with suppress(OSError, EngineError):
            if (
                [path.name for path in self._folder.iterdir()] == [self.native_folder.name]
                and time.time() - self._folder.stat().st_mtime > _UNUSED_SECONDS
                and self._try_lock()
            ):
                self.delete()

    def _try_lock(self) -> bool:
        make_folder(self.native_folder)
        with self._reporting():
            lock = os.open(self._folder, os.O_RDONLY)
            if not try_lock(lock):
                os.close(lock)
                return False
            self._lock = lock
            self._wish.unlink(missing_ok=True)
            if (turns := self._folder / "turns").exists():
                with turns.open(encoding="utf-8", errors="replace") as file:
                    self._recent_turns.extend(map(str.strip, file))
        return True

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"Cannot use the engine's state in {self._folder}: {error.strerror}."
            raise EngineError(Code.ENGINE_ERROR, message) from error
