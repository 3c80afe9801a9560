"""Lists the files that Claude Code reads as it starts. A spare is good until one changes."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from engine_claude.folders import FROM_USER, user_folder
from omniloop.kit.driver import SessionSpec
from omniloop.kit.git import git_folders
from omniloop.limits import MIB

_INSTRUCTIONS = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    "AGENTS.md",
    ".claude/CLAUDE.md",
    ".claude/AGENTS.md",
)
_FOLDERS = (".claude/rules", ".claude/commands", ".claude/skills")
# The model is told the branch, the last commits and the status.
_OF_GIT = ("HEAD", "index", "logs/HEAD")
_IMPORT = re.compile(r"(?<![\w@])@((?:\\ |[^\s#])+)")
_MAX_IMPORT_DEPTH = 5  # as in Claude Code
_MAX_READ = 4 * MIB


def files(spec: SessionSpec) -> list[Path]:
    """Lists them for an untrusted workspace, since a trusted one gets no spare."""
    user, folders = user_folder(), (spec.cwd, *spec.cwd.parents)
    instructions = [user / "CLAUDE.md", *(at / name for at in folders for name in _INSTRUCTIONS)]
    for rules in (user / "rules", *(at / ".claude/rules" for at in folders)):
        instructions += rules.rglob("*.md")
    found = [
        *_with_imports(instructions),
        *(user / name for name in FROM_USER),
        *(at / name for at in folders for name in _FOLDERS),
        *(at / ".git/HEAD" for at in folders),  # A new repository changes where it stops looking.
    ]
    if git := git_folders(spec.cwd):
        found += [git.own / name for name in _OF_GIT]
    if spec.route is None:
        found += [user / "settings.json", user / ".credentials.json"]
        found += [user / ".claude.json", Path.home() / ".claude.json"]
    return found


def _with_imports(instructions: Iterable[Path]) -> list[Path]:
    found = new = set(instructions)
    for _ in range(_MAX_IMPORT_DEPTH):
        new = {imported for path in new for imported in _imports(path)} - found
        found = found | new
    return sorted(found)


def _imports(path: Path) -> Iterator[Path]:
    """Yields whatever looks like an "@path", since one too many does no harm."""
    for name in _IMPORT.findall(_text(path)):
        name_here = os.path.expanduser(name.replace("\\ ", " "))  # noqa: PTH111 (Path's may raise)
        for folder in {path.parent, path.resolve().parent}:
            for form in {name_here, name_here.rstrip("*_)],.;:")}:
                with suppress(OSError):
                    if not (folder / form).is_dir():
                        yield folder / form


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(_MAX_READ).replace("\0", " ")
    return ""
