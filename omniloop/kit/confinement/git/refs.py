"""Decides which of a command's changes to branches, tags and stashes reach the real repository.

The rule is that nothing of the user's is lost. A session may make any ref, and move a branch
forward. It may rewrite only the branch that it was given and the refs that it has made, and delete
only the second kind.
"""

import os
import re
from collections.abc import Iterator
from glob import glob

from msgspec import Struct, field

from omniloop.kit.confinement import no_links
from omniloop.kit.confinement.git.program import GitError, git

STASH = "refs/stash"
CARRIED = re.compile(r"refs/(stash|(heads|tags|remotes|notes)/.+)")
"""Other refs, such as those of a bisection, stay in the copy."""

_OBJECT_ID = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")


class Refs(Struct):
    """The refs of a copy as the service last saw them, and which of them are the session's."""

    loose: dict[str, str] = field(default_factory=dict)
    packed: dict[str, str] = field(default_factory=dict)
    given: dict[str, str] = field(default_factory=dict)
    """For each of the session's checkouts, this has the branch that the user has put it on."""
    made: set[str] = field(default_factory=set)
    """These are the names of the refs, and the ids of the stashes, that the session has made."""

    def note(self, name: str, content: bytes) -> None:
        """Takes in a file of the copy, if it holds refs. A file that is gone has no content."""
        text = content.decode(errors="replace").strip() if is_ref_file(name) else ""
        if name == "packed-refs":
            pairs = (line.partition(" ")[::2] for line in text.splitlines())
            self.packed = {ref: value for value, ref in pairs if CARRIED.fullmatch(ref)}
        elif text:
            self.loose[name] = text
        else:
            self.loose.pop(name, None)

    def values(self) -> dict[str, str]:
        """Returns each ref's object. It leaves out the refs that only name another."""
        return {k: v for k, v in (self.packed | self.loose).items() if _OBJECT_ID.fullmatch(v)}


def is_ref_file(name: str) -> bool:
    """Tells whether a file of a git folder holds refs that are carried over."""
    return name == "packed-refs" or bool(CARRIED.fullmatch(name))


def branch_of(head: bytes) -> str:
    """Returns the ref that a HEAD file names."""
    return head.decode(errors="replace").strip().removeprefix("ref: ")


def carry_refs(
    refs: Refs, before: dict[str, str], copy: str, real: str, heads: list[str], has_stashed: bool
) -> Iterator[str]:
    """Makes the allowed changes since `before` in the real repository, and yields each refusal.

    `heads` names the HEAD files of the session's own checkouts.
    """
    after, allowed = refs.values(), {}
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    elsewhere = _checked_out(real, heads) if changed else set()
    for name in sorted(changed | ({STASH} if has_stashed else set())):
        old, new = before.get(name, ""), after.get(name, "")
        if name == STASH:
            loss = _lost_stashes(refs, copy, real)
        else:
            loss = _loss(refs, real, name, old, new, name in elsewhere)
        if loss:
            yield f"{name} was left as it is, since {loss}." + _where(new)
        elif old or new:
            allowed[name] = (old, new)
    # Deletions go first, as a new name may be under an old one.
    for batch in (
        {k: v for k, v in allowed.items() if bool(v[1]) is kept} for kept in (False, True)
    ):
        try:
            _apply(refs, batch, copy, real)
        except GitError as error:
            yield from (
                f"{name} was left as it is ({error})." + _where(batch[name][1]) for name in batch
            )


def _where(new: str) -> str:
    return f" The command had set it to {new}." if new else ""


def _loss(refs: Refs, real: str, name: str, old: str, new: str, is_elsewhere: bool) -> str:
    if is_elsewhere:
        return "another worktree has it checked out"
    if not old or name in refs.made or name.startswith("refs/remotes/"):
        return ""
    if not new:
        return "deleting it needs an approval"
    if name in refs.given.values():
        return ""
    if not name.startswith("refs/tags/") and _descends(real, new, old):
        return ""
    return "rewriting it needs an approval"


def _descends(real: str, new: str, old: str) -> bool:
    try:
        git(real, "merge-base", "--is-ancestor", old, new)
    except GitError:
        return False
    return True


def _checked_out(real: str, own_heads: list[str]) -> set[str]:
    """Returns the branches of the worktrees that are not the session's."""
    heads = glob("worktrees/*/HEAD", root_dir=real)
    if os.path.basename(real) == ".git" or os.path.exists(f"{real}/index"):  # It is not bare.
        heads.append("HEAD")
    return {branch_of(no_links.read(f"{real}/{head}")) for head in heads if head not in own_heads}


def _stashes(folder: str) -> set[str]:
    lines = no_links.read(f"{folder}/logs/{STASH}").decode(errors="replace").split("\n")
    return {line.split(" ")[1] for line in lines if " " in line}


def _lost_stashes(refs: Refs, copy: str, real: str) -> str:
    kept = _stashes(copy) if STASH in refs.values() else set()
    theirs = _stashes(real)
    if theirs - kept - refs.made:
        return "dropping a stash that this session did not make needs an approval"
    refs.made |= kept - theirs
    return ""


def _apply(refs: Refs, changes: dict[str, tuple[str, str]], copy: str, real: str) -> None:
    if not changes:
        return
    logs = {name: no_links.read(f"{real}/logs/{name}") for name in changes}
    orders = ""
    for name, (old, new) in changes.items():
        absent = "0" * len(old or new)
        orders += f"update {name}\0{new or absent}\0{old or absent}\0"
    git(real, "update-ref", "--no-deref", "-z", "--stdin", given=os.fsencode(orders))
    for name, (old, new) in changes.items():
        if not new:
            refs.made.discard(name)
            continue
        if not old:
            refs.made.add(name)
        # The copy's log says what the command did. It must not take the place of a longer past.
        log = no_links.read(f"{copy}/logs/{name}")
        if log and (name == STASH or log.startswith(logs[name])):
            with no_links.replacing(f"{real}/logs/{name}") as file:
                file.write(log)
