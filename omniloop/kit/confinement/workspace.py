"""Keeps a session's commands from planting anything in its writable folders.

What is there when a sandbox starts is mounted read-only, and a repository gets a private copy.
What appears later is checked after each command.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from omniloop.kit.confinement import planted
from omniloop.kit.confinement.git.checkout import Checkout, read_checkout
from omniloop.kit.confinement.git.copy import GitCopy, Outcome
from omniloop.kit.confinement.mounts import Words
from omniloop.kit.confinement.paths import Access, PathTable, is_under, with_real_folder
from omniloop.kit.confinement.workspace_search import AGENT_SETTINGS, Kind, Search
from omniloop.kit.git import checkout_root
from omniloop.limits import MAX_SCANNED_FOLDERS, MAX_WRITABLE_REPOSITORIES

_MAX_PROTECTED_MOUNTS = 200
_CUT_SHORT = (
    f"The workspace has more than {MAX_SCANNED_FOLDERS:,} folders. Repositories and agents' "
    "settings in the deepest of them are not protected."
)


class Workspace:
    """The writable folders of one conversation. Every method blocks, and they must not overlap.

    `table` gives the session's paths, without what this class protects.
    """

    def __init__(
        self,
        roots: Sequence[str],
        store: str,
        start_up_files: Sequence[str],
        table: Callable[[], PathTable],
    ) -> None:
        self.protected: list[str] = []
        """These real paths are to be read-only."""
        self._roots = roots
        self._store = store
        self._start_up_files = [path for path in start_up_files if self._is_in_roots(path)]
        self._table = table
        self._search = Search()
        self._checkouts: dict[str, tuple[object, Checkout]] = {}
        self._copies: dict[str, GitCopy] = {}
        self._watched: list[str] = []
        """Something would run from each of these paths, if a command made it."""
        self._accepted: dict[str, object] = {}
        self._made_by_commands: set[str] = set()
        """These repositories get no mount, so that the commands can remove them again."""
        self._has_warned = False

    def mounts(self) -> dict[str, Words]:
        """Returns the mounts of the repositories' copies."""
        return {
            path: words for copy in self._copies.values() for path, words in copy.mounts().items()
        }

    def prepare_mounts(self) -> None:
        """Readies the copies for a new sandbox. The last one must have ended."""
        for copy in self._copies.values():
            copy.drop_locks()
            copy.prepare_mounts()

    def needs_approval(self, path: str) -> bool:
        """Tells by a real path's names whether writing to it could plant something."""
        root = max((root for root in self._roots if is_under(path, root)), key=len, default="")
        names = path[len(root) :].casefold().split("/")
        repositories = (it for it in self._accepted if it not in self._roots)
        return (
            not {".git", *AGENT_SETTINGS}.isdisjoint(names)
            or os.path.basename(path) in ("HEAD", "commondir")  # They make a folder a repository.
            or any(
                is_under(path, it)
                for it in (*self._watched, *self.protected, *self._copies, *repositories)
                if not is_under(root, it)
            )
        )

    def adopt(self) -> Outcome:
        """Takes all that is there now for the user's own, as no command can have changed it."""
        table, outcome = self._table(), Outcome()
        found = self._search.run(self._roots, {*self._copies, *_hidden(table)})
        checkouts = self._read_checkouts(found)
        named = [path for checkout in checkouts.values() for path in checkout.files_that_run]
        git_folders = [path for each in checkouts.values() for path in (each.own, each.common)]
        self._watched = [
            path
            for path in map(with_real_folder, (*self._start_up_files, *named))
            if table.access(path) is Access.WRITE
            and path not in self._roots
            and not any(is_under(path, folder) for folder in git_folders)
        ]
        settings = [
            path for path, kind in found.items() if kind is Kind.SETTINGS and _has_content(path)
        ]
        there = filter(
            os.path.exists, (*git_folders, *checkouts, *settings, *self._watched, *named)
        )
        real = dict.fromkeys(map(os.path.realpath, there))
        self.protected = [
            path
            for path in real
            if table.access(path) is Access.WRITE
            and path not in self._roots
            and not any(path != other and is_under(path, other) for other in git_folders)
        ][:_MAX_PROTECTED_MOUNTS]
        self._choose_copies(list(checkouts.values()), table)
        self._accepted = self._states(found)
        for copy in list(self._copies.values()):
            if not self._sync(copy, outcome):
                del self._copies[copy.real]
        if self._search.is_cut_short and not self._has_warned:
            self._has_warned = True
            outcome.remarks.append(_CUT_SHORT)
        return outcome

    def check(self, is_approved: bool) -> Outcome:
        """Carries commands' work to the real repositories, and disarms what they have planted.

        With `is_approved`, what has appeared since the last check is taken for an approved call's.
        """
        outcome = Outcome()
        for copy in self._copies.values():
            self._sync(copy, outcome)
        found = self._find()
        states = self._states(found)
        changed = [path for path, state in states.items() if self._accepted.get(path) != state]
        changed = [] if is_approved else changed
        for path in changed:
            try:
                outcome.refusals += self._disarm(path, found.get(path, Kind.SETTINGS))
            except FileNotFoundError:
                continue
            except OSError as error:
                outcome.refusals.append(f"{path} could run later, and is still there: {error}.")
        self._accepted = self._states(found) if changed else states
        return outcome

    def _find(self) -> dict[str, Kind]:
        return self._search.run(self._roots, {*self.protected, *_hidden(self._table())})

    def _states(self, found: dict[str, Kind]) -> dict[str, object]:
        states = {}
        for path, kind in (dict.fromkeys(self._watched, Kind.SETTINGS) | found).items():
            if not self._is_protected(path) and _has_content(path):
                with suppress(OSError):
                    is_adopted = kind is Kind.CHECKOUT and path in self._checkouts
                    is_link = is_adopted and os.path.islink(path)
                    states[path] = os.readlink(path) if is_link else planted.state_of(path, kind)
        return states

    def _disarm(self, path: str, kind: Kind) -> Iterator[str]:
        table = self._table()
        if kind is Kind.SETTINGS:
            yield planted.set_aside(path)
        elif kind is Kind.LINKED_TEXT:
            if table.hides(path):
                yield planted.set_aside(path)
        else:
            if path not in self._accepted:
                self._made_by_commands.add(path)
            yield from planted.disarm_repository(path, self._is_open, self._is_protected)

    def _read_checkouts(self, found: dict[str, Kind]) -> dict[str, Checkout]:
        """Reads the checkouts that the roots are in, and those under the roots."""
        above = [f"{root}/.git" for it in self._roots if (root := checkout_root(Path(it)))]
        below = [path for path, kind in found.items() if kind is Kind.CHECKOUT]
        self._made_by_commands &= found.keys()
        known, self._checkouts = self._checkouts, {}
        for path in dict.fromkeys([*above, *below]):
            if path not in self._made_by_commands and _has_content(path):
                state, checkout = known.get(path, (None, None))
                if checkout is None or state != _settings_state(path, checkout):
                    checkout = read_checkout(os.path.dirname(path))
                self._checkouts[path] = (_settings_state(path, checkout), checkout)
        return {path: checkout for path, (_, checkout) in self._checkouts.items()}

    def _choose_copies(self, checkouts: list[Checkout], table: PathTable) -> None:
        known, self._copies = self._copies, {}
        usable = [it for it in checkouts if it.is_writable and table.access(it.common)]
        for common in list(dict.fromkeys(it.common for it in usable))[:MAX_WRITABLE_REPOSITORIES]:
            name = hashlib.sha256(os.fsencode(common)).hexdigest()[:16]
            copy = self._copies[common] = known.get(common) or GitCopy(
                common, f"{self._store}/{name}"
            )
            copy.serve(it.own for it in usable if it.common == common)

    def _sync(self, copy: GitCopy, outcome: Outcome) -> bool:
        try:
            synced = copy.sync()
        except OSError as error:
            outcome.refusals.append(
                f"Commands cannot change {copy.real}: {error.strerror or error}."
            )
            return False
        outcome.refusals += synced.refusals
        outcome.remarks += synced.remarks
        return True

    def _is_in_roots(self, path: str) -> bool:
        return any(is_under(os.path.realpath(path), root) for root in self._roots)

    def _is_protected(self, path: str) -> bool:
        return any(is_under(path, it) for it in (*self.protected, *self._copies))

    def _is_open(self, path: str) -> bool:
        return self._is_in_roots(path) and not self._is_protected(path)


def _hidden(table: PathTable) -> Iterator[str]:
    return (path for path, access in table.entries.items() if access is Access.HIDDEN)


def _has_content(path: str) -> bool:
    """Codex makes empty folders with the names of settings, for as long as a command runs."""
    try:
        return os.path.islink(path) or bool(os.listdir(path))
    except FileNotFoundError:
        return False
    except OSError:
        return True


def _settings_state(path: str, checkout: Checkout) -> object:
    """Git is asked again only if this changes."""
    files = [*checkout.files_that_run, f"{checkout.own}/config.worktree"]
    states: list[object] = [os.path.realpath(path)]
    for file in files if os.path.isdir(path) else (path, *files):
        with suppress(OSError):
            states.append(os.stat(file).st_ctime_ns)
    return states
