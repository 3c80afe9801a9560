"""Works out how a session's change fits into a folder that has changed too. It writes nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from omniloop.kit.confinement.git.program import GitError
from omniloop.kit.workspace import trees, writing
from omniloop.kit.workspace.store import Store
from omniloop.kit.workspace.trees import LINK, UNSTORED, Edit, Entry


@dataclass
class Merge:
    """The edits that would bring the change in."""

    edits: list[Edit] = field(default_factory=list)
    contents: dict[str, bytes] = field(default_factory=dict)
    """The bytes of each file that has lines from both sides, by its blob's id."""
    carried: set[str] = field(default_factory=set)
    """These files are renamed, and take changes of ours along."""
    conflicts: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """These files are too large to have been stored."""

    def keep(self, content: bytes) -> str:
        """Adds bytes to `contents`, and returns their id."""
        self.contents[blob := writing.blob_of(content)] = content
        return blob


def merge(store: Store, root: str, base: str, applied: str, theirs: str) -> Merge:
    """Merges the change from `base` to `theirs`. `applied` is a tree that was brought in before."""
    result = Merge()
    for edit, older in _changes(store, base, applied or base, theirs):
        if not edit.is_stored:
            result.left_out.append(edit.path)
            continue
        try:
            result.edits += _edits_for(store, root, edit, (edit.old, *older), result)
        except _ConflictError:
            result.conflicts.append(edit.path)
    # Such a file must go before its new version can be written, so a crash would lose our lines.
    result.conflicts += result.carried & writing.in_the_way(result.edits)
    result.conflicts = sorted({*result.conflicts, *writing.obstacles(root, result.edits)})
    return result


class _ConflictError(Exception):
    pass


def _edits_for(
    store: Store, root: str, edit: Edit, bases: tuple[Entry | None, ...], result: Merge
) -> list[Edit]:
    present, content = writing.read_entry(root, edit.path)
    moved, old_content = writing.read_entry(root, edit.old_path) if edit.old_path else (None, b"")
    merged = _merge_file(
        store, bases, moved or present, old_content if moved else content, edit.new, result
    )
    if moved and (moved.mode == UNSTORED or present not in (None, merged, edit.new)):
        raise _ConflictError
    if moved and moved != edit.old:
        result.carried.add(edit.old_path)
    removal = [Edit(edit.old_path, moved, None)] if moved else []
    return removal if merged == present else [*removal, Edit(edit.path, present, merged)]


def _changes(
    store: Store, base: str, applied: str, theirs: str
) -> Iterator[tuple[Edit, tuple[Entry | None, ...]]]:
    """Yields each edit since `applied`, with any older version from which it might also merge."""
    whole = (
        {edit.path: edit for edit in trees.edits(store, base, theirs)} if applied != base else {}
    )
    for edit in trees.edits(store, applied, theirs, finds_renames=True):
        whole.pop(edit.old_path, None)
        earlier = whole.pop(edit.path, None)
        yield edit, (earlier.old,) if earlier and not edit.old_path else ()
    for edit in whole.values():  # These were applied, but the user may have taken them back.
        if edit.is_stored:
            yield edit._replace(old=edit.new), (edit.old,)
        else:
            yield edit, ()


def _merge_file(
    store: Store,
    bases: tuple[Entry | None, ...],
    ours: Entry | None,
    content: bytes,
    theirs: Entry | None,
    result: Merge,
) -> Entry | None:
    if ours == theirs or ours in bases:
        return theirs
    if len(bases) > 1 and _was_taken_back(store, content, bases[0], bases[1]):
        bases = bases[1:]
    if theirs == bases[0]:
        result.keep(content)
        return ours
    for base in bases:
        if base and ours and theirs and not {base.mode, ours.mode, theirs.mode} & {LINK, UNSTORED}:
            mode = theirs.mode if ours.mode == base.mode else ours.mode
            if base.blob == theirs.blob:
                return Entry(mode, result.keep(content))
            if ours.blob in (base.blob, theirs.blob):
                return Entry(mode, theirs.blob)
            if (lines := _merge_lines(store, content, base.blob, theirs.blob)) is not None:
                return Entry(mode, result.keep(lines))
    raise _ConflictError


def _was_taken_back(store: Store, ours: bytes, applied: Entry | None, before: Entry | None) -> bool:
    """Tells whether our file has nothing of an applied change, not even in another place."""
    if not (applied and before) or UNSTORED in (applied.mode, before.mode):
        return False
    new, old = ({*each.splitlines()} for each in store.contents([applied.blob, before.blob]))
    has_new_line = not (new - old).isdisjoint(ours.splitlines())
    return not has_new_line and _merge_lines(store, ours, applied.blob, before.blob) == ours


def _with_line_ends_of(ours: bytes, base: bytes, theirs: bytes) -> tuple[bytes, bytes]:
    """Git may have checked a worktree out with other line ends than the user's file has."""
    ends, old, new = (_line_end(each) for each in (ours, base, theirs))
    if ends and old and old == new != ends:
        return base.replace(old, ends), theirs.replace(old, ends)
    return base, theirs


def _line_end(text: bytes) -> bytes:
    """Returns nothing for a file with both kinds, or with neither."""
    ends = {*re.findall(rb"\r?\n", text)}
    return ends.pop() if len(ends) == 1 else b""


def _merge_lines(store: Store, ours: bytes, base: str, theirs: str) -> bytes | None:
    others = _with_line_ends_of(ours, *store.contents([base, theirs]))
    with TemporaryDirectory(dir=store.folder) as folder:
        files = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for file, content in zip(files, (ours, *others), strict=True):
            file.write_bytes(content)
        try:
            return store.git("merge-file", "--stdout", *map(str, files))
        except GitError:
            return None
