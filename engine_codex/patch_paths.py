"""Reads the paths in a patch, and spells them as Codex needs. It changes no file.

Codex compares a patch's paths with the workspace letter by letter, and so refuses one that reaches
the workspace through a symbolic link. With the real folder in its place, Codex still checks the
path, and still applies the patch inside its sandbox.
"""

import os.path
import re
import shlex
from contextlib import suppress
from pathlib import Path

# A model with no patch tool runs `apply_patch` as a shell command.
_PATCH = re.compile(r"\s*(?:\*\*\* Begin Patch|(?:cd (?P<folder>\S+) && )?apply_patch\b)")
_PATH_LINE = re.compile(r"^(\*\*\* (?:(?:Add|Update|Delete) File|Move to): )(/.*)$", re.MULTILINE)
# Codex is lenient in what it takes for a patch, so these find too much rather than too little.
_ANY_PATH_LINE = re.compile(
    r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*)", re.MULTILINE
)
_CALLS_PATCH = re.compile(r"(?:\bcd\s+(?P<folder>[^\n&]{1,4096}?)\s*&&\s*)?\bapply_?patch\b")


def with_real_paths(command: str, cwd: str) -> str:
    """Returns a patch with the real spelling of each absolute path that leads into `cwd`."""

    def real(folder: str) -> str:
        resolved = os.path.realpath(folder)
        return resolved if os.path.commonpath([cwd, resolved]) == cwd else folder

    def respell(line: re.Match[str]) -> str:
        # The last part stays, since deleting a link must not delete what it points to.
        folder, name = os.path.split(line[2])
        return f"{line[1]}{real(folder).rstrip('/')}/{name}"

    if not (patch := _PATCH.match(command)):
        return command
    if (start := patch["folder"]) and start.startswith("/") and real(start) != start:
        command = command.replace(start, shlex.quote(real(start)), 1)
    return _PATH_LINE.sub(respell, command)


def patched_files(text: str, cwd: Path, *, is_shell: bool) -> list[Path]:
    """Lists the files that a patch names. A shell command has some only if it calls for a patch."""
    if is_shell:
        if "*** Begin" not in text or not (call := _CALLS_PATCH.search(text)):
            return []
        with suppress(ValueError):
            cwd /= "".join(shlex.split(call["folder"] or ""))
    return [cwd / name.strip() for name in _ANY_PATH_LINE.findall(text)]
