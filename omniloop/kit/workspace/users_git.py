"""Runs git on the user's own repository, and lets it start no program that the repository names."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from omniloop.kit.confinement.git.program import GitError, git
from omniloop.kit.git import folders_of_repository


class UsersGit:
    """The repository whose checkout is in `root`. Hooks are off for every call.

    `own` names its git folder, where the checkout's own `.git` is not to be believed.
    """

    def __init__(self, root: str, own: str = "") -> None:
        self.root = root
        self.own, self.common = map(str, folders_of_repository(Path(own or f"{root}/.git")))

    def run(self, *arguments: str, given: bytes = b"", **env: str) -> bytes:
        """Runs a command that converts no file."""
        env |= {"GIT_WORK_TREE": self.root, "GIT_OPTIONAL_LOCKS": "0"}
        return git(self.own, "-C", self.root, *arguments, given=given, seconds=600, **env)

    def converting(self, *arguments: str, **env: str) -> bytes:
        """Runs a command that reads or writes files, with only the user's global filters."""
        return self.run(*self._without_own_programs, *arguments, given=b"", **env)

    def text(self, *arguments: str) -> str:
        """Returns the one line that a command prints, or "" if it fails."""
        with suppress(GitError):
            return os.fsdecode(self.run(*arguments)).strip()
        return ""

    def names(self, *arguments: str) -> list[bytes]:
        """Returns the paths that `ls-files` lists."""
        return self.run("ls-files", "-z", *arguments).split(b"\0")[:-1]

    def commit_of(self, ref: str) -> str:
        """Returns the commit that a name stands for, or "" if there is none."""
        return self.text("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def contains(self, commit: str, ancestor: str) -> bool:
        """Tells whether a commit is the other, or comes after it."""
        return self.text("merge-base", commit, ancestor) == ancestor

    def checked_out(self) -> set[str]:
        """Returns the refs of the branches that any of its worktrees is on."""
        lines = self.text("worktree", "list", "--porcelain").splitlines()
        return {line.removeprefix("branch ") for line in lines if line.startswith("branch ")}

    @property
    def own_filters(self) -> set[str]:
        """The names of the filters that `converting` leaves out."""
        keys = (word.partition("=")[0] for word in self._without_own_programs)
        return {
            key[len("filter.") :].rpartition(".")[0] for key in keys if key.startswith("filter.")
        }

    @cached_property
    def _without_own_programs(self) -> list[str]:
        fields = os.fsdecode(self.run("config", "--list", "--show-scope", "-z")).split("\0")
        words = []
        for scope, setting in zip(fields[::2], fields[1::2], strict=False):
            key = setting.partition("\n")[0]
            if scope in ("local", "worktree") and key.startswith(("filter.", "merge.")):
                if "=" in key:  # Git would take the rest for the value.
                    raise GitError(f"the setting {key!r} cannot be switched off")
                if key.startswith("filter."):
                    words += ["-c", f"{key}=", "-c", f"{key.rpartition('.')[0]}.required=false"]
                elif key.endswith(".driver"):
                    words += ["-c", f"{key}=false"]
        return words
