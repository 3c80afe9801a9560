"""Makes and removes git worktrees in the user's repository, and commits their files."""

import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.git.program import GitError
from omniloop.kit.workspace import writing
from omniloop.kit.workspace.locks import locked
from omniloop.kit.workspace.record import Worktree
from omniloop.kit.workspace.trees import LINK, PLAIN
from omniloop.kit.workspace.users_git import UsersGit
from omniloop.service.status import CallError, Reason

_LOCK_REASON = "An omniloop session works here."
_SESSIONS_BRANCH = re.compile(r"refs/heads/omniloop(/.*|-[0-9a-f-]{12})")


def git_of(worktree: Worktree, folder: Path) -> UsersGit:
    """Returns the worktree's git, by way of the source, as an agent could change its `.git`."""
    return UsersGit(str(folder), f"{UsersGit(worktree.source).common}/worktrees/{worktree.name}")


def new_branch_name(source: UsersGit, session_id: str) -> str:
    """Git keeps no branch below the name of another."""
    return f"omniloop{'-' if source.commit_of('refs/heads/omniloop') else '/'}{session_id[:12]}"


def add(worktree: Worktree, folder: Path, commit: str) -> None:
    """Checks a commit out on the worktree's new branch. No hook runs."""
    adding = ("worktree", "add", "--quiet", "--no-checkout", "-B", worktree.branch)
    with locked(folder.parent):  # Git fails if it sees another worktree half made.
        UsersGit(worktree.source).run(*adding, str(folder), commit)
    own = git_of(worktree, folder)
    Path(own.own, "locked").write_text(_LOCK_REASON, encoding="utf-8")  # Or a prune could take it.
    own.converting("read-tree", "--reset", "-u", "--no-recurse-submodules", commit)


def reconnect(worktree: Worktree, folder: Path) -> None:
    """Makes the worktree and its repository name each other, after either has been moved."""
    own = git_of(worktree, folder).own
    if not os.path.isfile(f"{own}/HEAD"):
        message = f"{worktree.source} is not the repository that this session's worktree is of."
        raise CallError(Reason.BAD_WORKSPACE, message)
    Path(own, "gitdir").write_bytes(os.fsencode(f"{folder}/.git\n"))
    with no_links.replacing(f"{folder}/.git") as file:
        file.write(os.fsencode(f"gitdir: {own}\n"))


def remove(worktree: Worktree, folder: Path) -> None:
    """Removes the folder, and the branch unless the session has left it with other commits."""
    if worktree.branch and os.path.isdir(worktree.source) and not _is_anothers(worktree, folder):
        source, ref = UsersGit(worktree.source), f"refs/heads/{worktree.branch}"
        own = f"{source.common}/worktrees/{worktree.name}"
        tip, head = source.commit_of(ref), source.commit_of(f"worktrees/{worktree.name}/HEAD")
        is_spent = tip in (head, worktree.base_commit) or bool(head and source.contains(head, tip))
        with locked(folder.parent):
            shutil.rmtree(own, ignore_errors=True)
            with suppress(OSError):
                os.rmdir(os.path.dirname(own))
        if tip and is_spent and ref not in source.checked_out():
            with suppress(GitError):
                source.run("update-ref", "-d", ref, tip)
    _remove_tree(folder)


def uncommitted(source: UsersGit) -> list[bytes]:
    """Lists the files that differ from the last commit, or that git does not know yet."""
    options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    lines = source.converting("status", *options).split(b"\0")[:-1]
    return [line[3:] for line in lines if not line.endswith(b"/")]


def in_other_repositories(folder: Path, paths: Iterable[str]) -> list[str]:
    """Returns the paths inside a submodule or a nested repository, which no commit here holds."""
    is_checkout = cache(lambda inner: os.path.lexists(folder / inner / ".git"))
    return [path for path in paths if any(map(is_checkout, Path(path).parents[:-1]))]


def needing_own_filter(worktree: Worktree, folder: Path) -> list[str]:
    """Lists the uncommitted files that would be committed unconverted, as a secret in clear."""
    own = git_of(worktree, folder)
    if not (filters := own.own_filters):
        return []
    names = b"".join(name + b"\0" for name in uncommitted(own))
    fields = os.fsdecode(own.run("check-attr", "-z", "--stdin", "filter", given=names)).split("\0")
    found = zip(fields[::3], fields[2::3], strict=False)
    return [path for path, name in found if name in filters and os.path.lexists(folder / path)]


def copy_files(
    source: str, target: Path, names: Iterable[bytes], hides: Callable[[str], bool]
) -> None:
    """Makes these paths in the target as they are in the source. A link stays a link."""
    there = {name: f"{source}/{name}" for name in map(os.fsdecode, names)}
    for name, path in there.items():
        if not (os.path.isfile(path) or os.path.islink(path)):
            writing.remove_file(str(target), name)
    for name, path in there.items():
        if hides(path):
            continue
        if os.path.islink(path):
            link = os.fsencode(os.readlink(path))
            writing.write_file(f"{target}/{name}", LINK, link, is_durable=False)
        elif os.path.isfile(path):
            writing.write_file(f"{target}/{name}", PLAIN, b"", is_durable=False)
            with no_links.open_file(path) as file, (target / name).open("wb") as copy:
                status = os.fstat(file.fileno())
                os.fchmod(copy.fileno(), stat.S_IMODE(status.st_mode) & 0o777)
                shutil.copyfileobj(file, copy)
            # A snapshot knows a large file by its time.
            os.utime(target / name, ns=(status.st_atime_ns, status.st_mtime_ns))


def commit_to_branch(
    worktree: Worktree, folder: Path, branch: str, message: str, index: Path
) -> tuple[str, list[str]]:
    """Commits the worktree's files on top of its own commits. Returns the commit, or conflicts."""
    own, ref = git_of(worktree, folder), f"refs/heads/{branch}"
    if own.text("check-ref-format", "--branch", branch) != branch:
        raise CallError(Reason.INVALID_FIELD, f"{branch!r} is not a name that a branch can have.")
    if ref in own.checked_out():
        why = f"The branch {branch} is checked out. Name another, or apply without a branch."
        raise CallError(Reason.INVALID_FIELD, why)
    Path(f"{index}.lock").unlink(missing_ok=True)
    shutil.copy2(f"{own.own}/index", index)
    nested = [name for name in own.names("-o", "--exclude-standard") if name.endswith(b"/")]
    others = [f":(exclude,literal){os.fsdecode(name)}" for name in nested]
    adding = ("-c", "core.sparseCheckout=false", "add", "--all", "--", ".", *others)
    own.converting(*adding, GIT_INDEX_FILE=str(index))
    tree = own.converting("write-tree", GIT_INDEX_FILE=str(index)).decode().strip()
    index.unlink()
    tip, parents = own.commit_of(ref), [own.commit_of("HEAD")]
    earlier = worktree.committed.get(branch)
    if earlier and earlier.head == tip:
        parents = [tip, *(it for it in parents if not own.contains(tip, it))]
    commit = _commit(own, tree, parents, message)
    if tip and not own.contains(commit, tip):
        tree, conflicts = _merged(own, tip, commit)
        if conflicts:
            return "", conflicts
        commit = _commit(own, tree, [tip, commit], f"Merge into {branch}: {message}")
    own.run("update-ref", "-m", "omniloop apply", ref, commit, tip)
    return commit, []


def is_merged(worktree: Worktree, folder: Path) -> bool:
    """Tells whether all of its files are committed, and another branch has that commit."""
    own = git_of(worktree, folder)
    refs = own.text("for-each-ref", "--contains=HEAD", "--format=%(refname)", "refs/heads").split()
    others = [ref for ref in refs if not _SESSIONS_BRANCH.fullmatch(ref)]
    return bool(others) and not uncommitted(own)


def _is_anothers(worktree: Worktree, folder: Path) -> bool:
    """A copy of a home must leave the original's worktrees alone."""
    named = os.fsdecode(no_links.read(f"{git_of(worktree, folder).own}/gitdir")).strip()
    return os.path.isabs(named) and os.path.exists(named) and Path(named).parent != folder


def _commit(own: UsersGit, tree: str, parents: list[str], message: str) -> str:
    if len(parents) == 1 and own.text("rev-parse", f"{parents[0]}^{{tree}}") == tree:
        return parents[0]
    naming = [word for parent in parents for word in ("-p", parent)]
    if not own.text("var", "GIT_COMMITTER_IDENT"):
        why = "Git needs your name for a commit. Set user.name and user.email with `git config`."
        raise CallError(Reason.BAD_WORKSPACE, why)
    return own.run("commit-tree", *naming, tree, given=f"{message}\n".encode()).decode().strip()


def _merged(own: UsersGit, ours: str, theirs: str) -> tuple[str, list[str]]:
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    try:
        return own.converting("merge-tree", *options, ours, theirs).decode().strip("\0\n"), []
    except GitError as error:
        if not error.output:
            why = "Merging into a branch that has other commits needs git 2.38. Name a new branch."
            raise CallError(Reason.BAD_WORKSPACE, f"{why} Git says: {error}") from None
        return "", os.fsdecode(error.output).split("\0")[1:-1]


def _remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for parent, inner, _ in os.walk(folder):  # Some tools leave folders that nobody may write to.
        for path in (os.path.join(parent, name) for name in inner):
            if not os.path.islink(path):
                with suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
