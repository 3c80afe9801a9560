"""Sessions that are opened before any host asks, so that a new one need not wait for a process.

A spare is like a session that has just had its first turn here, under an id of its own. The router
takes that id for the next session that is the same, unless a file that the spare read has changed.
"""

import os
import stat
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session.requests import FullSpec

Fingerprint = list[tuple[object, ...]]

_MAX_FILES = 2000
# A spare waits for the end of the turn that it is modelled on, but not for ever.
_COURTESY_SECONDS = 5

log = structlog.get_logger()


@dataclass
class Spare:
    """A spare that is wanted, or once it has a fingerprint, open."""

    setup: v1.SessionSetup
    spec: FullSpec
    modelled_on: str
    due_at: float
    fingerprint: Fingerprint | None = None


class Spares:
    """Which spares there should be. The pool opens and deletes them."""

    def __init__(self, runtime: Runtime) -> None:
        self.by_id: dict[str, Spare] = {}
        self._engine = runtime.engine
        self._limit = 0 if os.environ.get("OMNILOOP_NO_SPARES") else runtime.config.spare_sessions

    def want(self, setup: v1.SessionSetup, spec: FullSpec) -> None:
        """Asks for a spare like a new session. Only a real one may start the user's programs."""
        starts_programs = spec.trust_workspace or spec.mcp_servers
        if self._limit and not starts_programs and self._find(spec) is None:
            own = v1.SessionSetup()
            own.CopyFrom(setup)
            own.session_id = new_id()
            due_at = time.monotonic() + _COURTESY_SECONDS
            self.by_id[own.session_id] = Spare(own, spec, setup.session_id, due_at)

    def surplus(self) -> list[str]:
        """The ids of the oldest spares, past the limit."""
        return list(self.by_id)[: max(len(self.by_id) - self._limit, 0)]

    def fingerprint(self, spare: Spare) -> Fingerprint | None:
        """The state of the files that the engine reads as it opens. None if that is not known."""
        try:
            paths = self._engine.startup_files(spare.spec)
            return None if paths is None else _fingerprint(paths)
        except Exception:  # It costs a spare, and must not cost the service.
            log.exception("startup_files_failed")
            return None

    def take(self, spec: FullSpec) -> tuple[str, bool] | None:
        """Gives up the open spare that is like `spec`: its id, and whether it is up to date."""
        spare_id = self._find(spec)
        if spare_id is None or self.by_id[spare_id].fingerprint is None:
            return None
        spare = self.by_id.pop(spare_id)
        return spare_id, spare.fingerprint == self.fingerprint(spare)

    def _find(self, spec: FullSpec) -> str | None:
        for spare_id, spare in self.by_id.items():
            if replace(spare.spec, id=spec.id, folder=spec.folder) == spec:
                return spare_id
        return None


def _fingerprint(paths: Iterable[Path]) -> Fingerprint | None:
    """Of these files and all that is in these folders. None if there is too much, as in a loop."""
    waiting, found = list(paths), Fingerprint()
    while waiting:
        path = waiting.pop()
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode):
                waiting += sorted(path.iterdir())
                found.append((path,))
            else:
                found.append((path, status.st_ino, status.st_ctime_ns, status.st_size))
        except OSError:
            continue
        if len(found) + len(waiting) > _MAX_FILES:
            return None
    return found
