"""Keeps a session's private copy of a git folder in step with the real one."""

import errno
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.git.objects import move_objects
from omniloop.kit.confinement.git.program import GitError, git
from omniloop.kit.confinement.git.refs import STASH, Refs, branch_of, carry_refs, is_ref_file
from omniloop.kit.confinement.mounts import EMPTY, Words
from omniloop.limits import MAX_GIT_FILES

Listing = dict[str, tuple[int, int, int]]
"""Maps each file's name to its inode, its time of change and its size."""

_REAL_OBJECTS = "omniloop-objects"
# The steps of these can run commands. So they go on in the sandbox, and only their end is seen.
_SEQUENCES = ("rebase-merge", "rebase-apply", "sequencer")
_COPIED_FOLDERS = ("refs", "logs", "info", "worktrees", *_SEQUENCES)
_NOT_COPIED = re.compile(r"logs/refs/remotes|worktrees/[^/]+/modules|.*\.lock")
_OF_A_CHECKOUT = re.compile(
    r"index|sharedindex\.[0-9a-f]+|logs/HEAD|((ORIG|FETCH|MERGE|REVERT|CHERRY_PICK)_)?HEAD"
    r"|MERGE_(MSG|MODE)|SQUASH_MSG|AUTO_MERGE|shallow"
)
_CHECKOUT_PREFIX = re.compile(r"(worktrees/[^/]+/)?(.*)", re.DOTALL)
_SOUND_HEAD = re.compile(rb"(ref: refs/heads/\S+|[0-9a-f]{40}([0-9a-f]{24})?)\s*")
_LEADS_OUT = re.compile(rb"(^|\0)/|(^|[\0/])(\.\.|\.git)([\0/]|$)", re.IGNORECASE)
_SETTINGS = ("config", "config.worktree", "commondir", "info/exclude", "info/attributes")
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 40, 0.025


class _State(Struct):
    """It is saved, so that a commit or a stash outlives a crash in the middle of its command."""

    copy: Listing = field(default_factory=dict)
    real: Listing = field(default_factory=dict)
    refs: Refs = field(default_factory=Refs)


class Outcome(Struct):
    """What the model should hear after a command."""

    refusals: list[str] = field(default_factory=list)
    """Each is something that the command seemed to do, and did not."""
    remarks: list[str] = field(default_factory=list)


class GitCopy:
    """One repository's copy. Every method blocks."""

    def __init__(self, real: str, folder: str) -> None:
        self.real = real
        self._copy, self._state_file = folder, f"{folder}.state"
        self._checkouts: set[str] = set()
        """Each is the start of the names of one checkout's files: "", or "worktrees/NAME/"."""
        saved = no_links.read(self._state_file)
        self._state = msgspec.msgpack.decode(saved, type=_State) if saved else _State()
        if not saved:
            no_links.remove(folder)

    def serve(self, own_folders: Iterable[str]) -> None:
        """Says which of the repository's checkouts are the session's, by their own git folders."""
        self._checkouts = {f"{own}/".removeprefix(f"{self.real}/") for own in own_folders}

    def mounts(self) -> dict[str, Words]:
        """Returns what to mount where. Hooks and submodules are the real ones, and read-only."""
        real = self.real
        words: dict[str, Words] = {
            real: ("--bind", self._copy),
            f"{real}/{_REAL_OBJECTS}": ("--ro-bind", f"{real}/objects"),
        }
        for name in ("hooks", "lfs", *(f"{prefix}modules" for prefix in self._checkouts)):
            path = f"{real}/{name}"
            if os.path.islink(path) and name == "hooks":
                words[path] = ("--symlink", os.readlink(path))
            elif os.path.isdir(path) and not os.path.islink(path):
                words[path] = ("--bind" if name == "lfs" else "--ro-bind", path)
            else:
                words[path] = EMPTY
        return words

    def prepare_mounts(self) -> None:
        """Clears the way for `mounts`, before a sandbox starts."""
        for path, words in self.mounts().items():
            point = self._copy + path.removeprefix(self.real)
            (no_links.remove if words[0] == "--symlink" else no_links.make_folder)(point)

    def sync(self) -> Outcome:
        """Carries commands' changes out, and then the user's in. It may raise `OSError`."""
        state, outcome = self._state, Outcome()
        self._lay_out()
        copied = _list(self._copy)
        changed = _differing(copied, state.copy)
        real = _list(self.real, refuses_links=True)
        if changed:
            self._carry_out(changed, copied, outcome)
            state.copy, real = copied, _list(self.real, refuses_links=True)
        by_user = _differing(real, state.real)
        restored = {name for name in changed if self._follows_real(name, name in copied)}
        for name in sorted(by_user | restored, key=lambda name: name in real):  # Removals first.
            with suppress(FileExistsError, _ChangedMeanwhileError):  # The next sync tries again.
                self._bring_in(name, real, is_users=name not in changed)
        if changed or by_user:
            no_links.remove(f"{self._state_file}.lock")
            with no_links.replacing(self._state_file) as file:
                file.write(msgspec.msgpack.encode(state))
        return outcome

    def drop_locks(self) -> None:
        """Removes the locks that killed commands have left. No command may be running."""
        for folder, _, names in os.walk(self._copy):
            for name in names:
                if name.endswith(".lock"):
                    no_links.remove(f"{folder}/{name}")

    def _lay_out(self) -> None:
        alternates = f"{self._copy}/objects/info/alternates"
        if not (os.path.isfile(alternates) and os.path.isdir(f"{self._copy}/refs")):
            for name in ("", "/refs", "/objects", "/objects/info", "/objects/pack"):
                no_links.make_folder(self._copy + name)
            with no_links.replacing(alternates) as file:
                file.write(f"../{_REAL_OBJECTS}\n".encode())

    def _split(self, name: str) -> tuple[str | None, str]:
        """Returns which of the session's checkouts a file is of, if any, and its name there."""
        match = _CHECKOUT_PREFIX.fullmatch(name)
        assert match
        prefix = match[1] or ""
        return (prefix if prefix in self._checkouts else None), match[2]

    def _follows_real(self, name: str, is_there: bool) -> bool:
        """Tells whether a file that a command has changed must end up as the real one is."""
        checkout, inner = self._split(name)
        if is_ref_file(name.removeprefix("logs/")) or _OF_A_CHECKOUT.fullmatch(inner):
            return True
        if checkout is None and name != inner:
            return True
        return not is_there and not inner.startswith(_SEQUENCES)

    def _carry_out(self, changed: set[str], copied: Listing, outcome: Outcome) -> None:
        refs, before = self._state.refs, self._state.refs.values()
        contents = {name: self._read(name, copied) for name in changed if is_ref_file(name)}
        move_objects(self._copy, self.real)
        heads = [f"{prefix}HEAD" for prefix in self._checkouts]
        for name, content in contents.items():
            refs.note(name, content)
        has_stashed = f"logs/{STASH}" in changed
        outcome.refusals += carry_refs(refs, before, self._copy, self.real, heads, has_stashed)
        for name in sorted(changed, key=lambda name: name.endswith("index")):  # It needs its parts.
            checkout, inner = self._split(name)
            try:
                if _OF_A_CHECKOUT.fullmatch(inner) and (checkout is not None or name == "shallow"):
                    self._carry_file(name, inner, name in copied)
                elif inner.startswith(_SEQUENCES) and checkout is not None:
                    folder = checkout + inner.partition("/")[0]
                    if not os.path.lexists(f"{self._copy}/{folder}"):
                        no_links.remove(f"{self.real}/{folder}")
                elif inner in _SETTINGS and (checkout is not None or name == inner):
                    # Git also rewrites a config in which it changes nothing.
                    if self._read(name, copied) != no_links.read(f"{self.real}/{name}"):
                        words = f"The change to git's {inner} holds only in the sandbox."
                        outcome.remarks.append(words)
                elif name != inner and inner == "HEAD":
                    outcome.refusals.append("Adding or removing a worktree needs an approval.")
            except OSError as error:
                outcome.refusals.append(f"Git's {inner} was left as it is: {error}.")

    def _read(self, name: str, copied: Listing) -> bytes:
        return no_links.read(f"{self._copy}/{name}") if name in copied else b""

    def _carry_file(self, name: str, inner: str, is_there: bool) -> None:
        if not is_there:
            if inner not in ("HEAD", "index", "logs/HEAD"):
                no_links.remove(f"{self.real}/{name}")
            return
        for tries_left in reversed(range(_LOCK_TRIES)):
            try:
                self._replace_real(name, inner)
                return
            except FileExistsError:  # An editor's `git status` holds the lock for a moment.
                if not tries_left:
                    raise
                time.sleep(_LOCK_PAUSE_SECONDS)

    def _replace_real(self, name: str, inner: str) -> None:
        source, target = f"{self._copy}/{name}", f"{self.real}/{name}"
        with no_links.replacing(target) as file:
            content = _copy_with_time(source, file.fileno())
            if inner == "HEAD" and not _SOUND_HEAD.fullmatch(content):
                raise GitError("it names no branch and no commit")
            if inner == "index":  # Git would write a file to whatever path the index has.
                own, index = os.path.dirname(target), f"{target}.lock"
                paths = git(own, "ls-files", "-z", GIT_INDEX_FILE=index, GIT_WORK_TREE="/")
                if _LEADS_OUT.search(paths):
                    raise GitError("it has a path that leads out of the checkout")

    def _bring_in(self, name: str, real: Listing, is_users: bool) -> None:
        state, target, content = self._state, f"{self._copy}/{name}", b""
        if name in real:
            with no_links.replacing(target) as file:
                if _signature(target) != state.copy.get(name):
                    raise _ChangedMeanwhileError
                content = _copy_with_time(f"{self.real}/{name}", file.fileno())
            state.real[name], state.copy[name] = real[name], _signature(target) or (0, 0, 0)
        else:
            if _signature(target) != state.copy.get(name):
                raise _ChangedMeanwhileError
            if name in state.copy:
                no_links.remove(target)
                self._remove_empty_parents(name)
            state.real.pop(name, None)
            state.copy.pop(name, None)
        state.refs.note(name, content)
        if is_users and os.path.basename(name) == "HEAD" and self._split(name)[1] == "HEAD":
            state.refs.given.pop(name, None)
            if self._split(name)[0] is not None:
                state.refs.given[name] = branch_of(content)

    def _remove_empty_parents(self, name: str) -> None:
        """Git takes an empty folder for a rebase in progress, or for a name that is taken."""
        while (name := os.path.dirname(name)) not in ("", "refs", "refs/heads", "refs/tags"):
            if os.listdir(f"{self._copy}/{name}"):
                return
            no_links.remove(f"{self._copy}/{name}")


class _ChangedMeanwhileError(Exception):
    pass


def _copy_with_time(source: str, target_fd: int) -> bytes:
    """Git compares the time of the index with those of the files in it."""
    modified = os.lstat(source).st_mtime_ns
    content = no_links.read(source)
    with open(target_fd, "wb", closefd=False) as file:
        file.write(content)
    os.utime(target_fd, ns=(modified, modified))
    return content


def _signature(path: str) -> tuple[int, int, int] | None:
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    status = os.lstat(path)
    return status.st_ino, status.st_ctime_ns, status.st_size


def _differing(one: Listing, other: Listing) -> set[str]:
    return {name for name, _ in one.items() ^ other.items()}


def _list(root: str, refuses_links: bool = False) -> Listing:
    listing: Listing = {}
    for name, entry in _walk(root):
        if entry.is_file(follow_symlinks=False):
            with suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                listing[name] = (status.st_ino, status.st_ctime_ns, status.st_size)
        elif refuses_links and entry.is_symlink() and not name.startswith(("hooks", "info")):
            raise OSError(errno.ELOOP, f"{name} is a symbolic link")  # Git would write through it.
        if len(listing) > MAX_GIT_FILES:
            raise OSError(errno.EFBIG, f"it has more than {MAX_GIT_FILES:,} files")
    return listing


def _walk(root: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with suppress(FileNotFoundError), os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                name = prefix + entry.name
                if _NOT_COPIED.fullmatch(name) or not name.isprintable():
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    yield name, entry
                elif prefix or name in _COPIED_FOLDERS:
                    waiting.append(f"{name}/")
