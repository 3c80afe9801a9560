"""Says where a home keeps its workspaces' data, and what a session's snapshots must leave out."""

import os
from collections.abc import Iterable
from pathlib import Path

from omniloop import v1
from omniloop.kit.confinement.credentials import UserPaths
from omniloop.kit.confinement.paths import existing, is_under
from omniloop.kit.confinement.policy import Policy
from omniloop.kit.git import checkout_root
from omniloop.kit.workspace.record import Record, RecordFolder, Worktree
from omniloop.kit.workspace.store import Store, store_name
from omniloop.kit.workspace.users_git import UsersGit


class Places:
    """The folder `workspaces`. No sandbox shows any of it but a session's own worktree."""

    def __init__(self, folder: Path, secrets: Iterable[Path]) -> None:
        self._folder = folder.resolve()
        self._secrets = [*map(str, secrets)]
        self._user_paths = UserPaths()

    def record_of(self, session_id: str) -> RecordFolder:
        """Returns the place of a session's record."""
        return RecordFolder(self._folder / "sessions", session_id)

    def store_of(self, record: Record) -> Store:
        """Returns the store that has a session's snapshots."""
        return Store(self._folder / "snapshots" / record.store)

    def folder_of(self, worktree: Worktree) -> Path:
        """Returns a worktree's root."""
        return self._folder / "worktrees" / worktree.name

    def has_worktree(self, root: str) -> bool:
        """Tells whether a worktree is this home's, and not that of the home it was copied from."""
        return Path(root).parent == self._folder / "worktrees"

    def hidden_under(self, root: str, setup: v1.SessionSetup) -> list[str]:
        """Lists the paths in a folder that the session's tools may not read."""
        policy, paths = Policy.read(setup), [*self._secrets, *self._user_paths.transcripts]
        paths += [*policy.hidden.secrets, *(it.value for it in policy.deny if it.kind == "folder")]
        if policy.hide_credentials:
            paths += self._user_paths.credentials()
            paths += map(os.path.expanduser, policy.hidden.credentials)
        return [path for path in existing(paths) if path != root and is_under(path, root)]


def new_record(cwd: Path) -> Record:
    """Returns the record for a folder. Snapshots cover its whole checkout, as a git diff does."""
    root = checkout_root(cwd) or cwd
    # Some people keep their whole home in git, and some a folder that their repository ignores.
    if root != cwd and (is_too_wide(root) or UsersGit(str(root)).text("check-ignore", str(cwd))):
        root = cwd
    return Record(store_name(str(root)), len(cwd.parts) - len(root.parts))


def is_too_wide(root: Path) -> bool:
    """Tells whether a folder is the user's home, or has that in it."""
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(root)


def root_above(cwd: str, depth: int) -> str:
    """Returns the folder that is this many above `cwd`."""
    return str(Path(*Path(cwd).parts[: -depth or None]))
