"""A private git folder, which holds the snapshots of every session in one user's folder."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from hashlib import sha256
from pathlib import Path

from omniloop.home import create_once
from omniloop.kit.confinement.git.program import git
from omniloop.kit.workspace.locks import locked

_FILES = {
    # These outrank a workspace's own attributes, so that no byte is converted.
    "info/attributes": "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n",
    "config": """[core]
    repositoryformatversion = 0
    protectNTFS = false
    compression = 1
    fsync = objects
    fsyncMethod = batch
[index]
    skipHash = true
""",
    "HEAD": "ref: refs/heads/none\n",
}
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    # Or glibc gives zlib's memory back after each file, which doubles a first snapshot's time.
    "MALLOC_TOP_PAD_": str(4 << 20),
}
_MAX_PACKS = 20
_BLOBS_AT_ONCE = 50


def store_name(root: str) -> str:
    """Returns the name of the store for a user's folder."""
    return sha256(os.fsencode(root)).hexdigest()[:16]


class Store:
    """It has no refs of its own. The records of the sessions that use it say what to keep."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._users = folder / "users"
        self._seeds = folder / "seeds"

    @contextmanager
    def used_by(self, session_id: str) -> Iterator[None]:
        """Keeps it from being cleaned up. Save the session's record before the block ends."""
        with locked(self.folder, is_shared=True):
            if not (user := self._users / session_id).exists():
                for name in ("objects", "refs", "info", self._users.name, self._seeds.name):
                    (self.folder / name).mkdir(exist_ok=True)
                for name, text in _FILES.items():
                    create_once(self.folder / name, text)
                user.touch()
            yield

    def writing_to(self, root: str) -> AbstractContextManager[None]:
        """Lets one session at a time work out and make its edits to a folder."""
        return locked(self.folder / "writers" / store_name(root))

    def git(self, *arguments: str, given: bytes = b"", seconds: float = 600, **env: str) -> bytes:
        """Runs git on it, with none of the user's settings."""
        variables = _VARIABLES | env
        return git(str(self.folder), *arguments, given=given, seconds=seconds, **variables)

    def contents(self, blobs: Sequence[str]) -> Iterator[bytes]:
        """Yields the bytes of each blob."""
        for start in range(0, len(blobs), _BLOBS_AT_ONCE):
            asked = "".join(f"{blob}\n" for blob in blobs[start : start + _BLOBS_AT_ONCE])
            batch, at = self.git("cat-file", "--batch", given=asked.encode()), 0
            while at < len(batch):
                body = batch.index(b"\n", at) + 1
                if not (size := batch[at:body].split()[-1]).isdigit():
                    raise OSError(f"A snapshot in {self.folder} is damaged")
                yield batch[body : (end := body + int(size))]
                at = end + 1

    def seed_for(self, root: str) -> Path:
        """Returns the place of a recent index of this folder, from which a new one can start."""
        return self._seeds / store_name(root)

    def release(self, session_id: str, trees_of: Callable[[str], Iterable[str]]) -> None:
        """Removes what only this session has needed, or the whole store if it was the last."""
        with locked(self.folder):
            (self._users / session_id).unlink(missing_ok=True)
            if not (users := [path.name for path in self._users.glob("*")]):
                shutil.rmtree(self.folder)
                return
            kept = sorted({tree for user in users for tree in trees_of(user)})
            refs = "".join(f"{tree} refs/kept/{tree}\n" for tree in kept)
            (self.folder / "packed-refs").write_text(refs, encoding="ascii")
            if len([*self.folder.glob("objects/pack/*.pack")]) > _MAX_PACKS:
                self.git("repack", "-adq", "--window=0")
            self.git("prune", "--expire=now")
