"""What is remembered of one session's files. Engines that share a home share these records."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from omniloop.home import make_folder


class Snapshot(Struct, frozen=True):
    """The files at one moment."""

    tree: str
    head: str = ""
    """The commit that was checked out, if any."""


class TurnSnapshots(Struct):
    """The files around one turn."""

    before: Snapshot
    after: Snapshot | None = None
    """If the service was killed in the turn, the next snapshot takes this place."""


class Worktree(Struct):
    """A folder of the session's own."""

    name: str
    source: str
    """The root of the user's folder that it was made from."""
    branch: str = ""
    """It is empty for a plain copy of a folder that has no commit."""
    base_commit: str = ""
    include: list[str] = field(default_factory=list)
    setup: str = ""
    is_ready: bool = False
    applied: str = ""
    """The tree that was last brought into the source."""
    committed: dict[str, Snapshot] = field(default_factory=dict)
    """For each branch that the work went to, the commit, and the tree if it holds all of that."""


class Record(Struct):
    """It exists once a session has had a snapshot, or has been moved."""

    store: str
    depth: int
    """How many folders the session's `cwd` is below the root of its snapshots."""
    base: Snapshot | None = None
    """The session's change is counted from here."""
    latest: Snapshot | None = None
    turns: dict[str, TurnSnapshots] = field(default_factory=dict)
    worktree: Worktree | None = None
    replaced: list[Snapshot] = field(default_factory=list)
    """What the folder held before each time that omniloop put other files in it."""
    unfinished: str = ""
    """The tree that was being put there when the service was killed."""
    last_restore: str = ""
    """The id of the last such request, which must not be carried out twice."""
    news: str = ""
    """The model is told this with its next prompt."""

    def trees(self) -> set[str]:
        """Returns every tree that the store must keep for this session."""
        turns = (each for turn in self.turns.values() for each in (turn.before, turn.after))
        committed = self.worktree.committed.values() if self.worktree else ()
        snapshots = (self.base, self.latest, *turns, *self.replaced, *committed)
        applied = self.worktree.applied if self.worktree else ""
        return {applied, *(each.tree for each in snapshots if each)} - {""}


class RecordFolder:
    """The folder with one session's record and its index."""

    def __init__(self, sessions: Path, session_id: str) -> None:
        self.path = sessions / session_id
        self.index = self.path / "index"
        self._file = self.path / "record.json"

    def exists(self) -> bool:
        """Tells whether there is a record."""
        return self._file.exists()

    def read(self) -> Record | None:
        """Returns the record as it was last saved."""
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=Record)
        except FileNotFoundError:
            return None

    def trees(self) -> set[str]:
        """Returns the record's trees, and the one that the index stands for."""
        trees = record.trees() if (record := self.read()) else set()
        with suppress(FileNotFoundError):
            noted = self.index.with_suffix(".tree").read_text(encoding="ascii")
            trees.update(re.findall(r"[0-9a-f]{40}$", noted))
        return trees

    def save(self, record: Record) -> None:
        """Replaces the record, and syncs it to the disk."""
        draft = make_folder(self.path) / "record.draft"
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(record))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._file)

    def remove(self) -> None:
        """Removes the folder."""
        shutil.rmtree(self.path, ignore_errors=True)
