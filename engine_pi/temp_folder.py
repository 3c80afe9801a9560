"""Gives each session a `$TMPDIR` of its own, under a short name.

The path of a Unix socket holds about 100 bytes, and programs such as Python's `multiprocessing`
make their sockets in `$TMPDIR`. A session's folder alone uses up most of that. So while Pi runs, a
link near the top of the engine's folder leads to the real folder.
"""

import hashlib
import os
from pathlib import Path

from omniloop.kit.driver import SessionSpec

_LINKS = "tmp"
_NAME_LENGTH = 12


def path_of(spec: SessionSpec) -> Path:
    """Returns the real folder, which is deleted with the session."""
    return spec.folder.resolve() / "tmp"


def link_of(spec: SessionSpec, engine_folder: Path) -> Path:
    """Returns the short name. It never changes, as the model may remember paths under it."""
    name = hashlib.sha256(spec.id.encode()).hexdigest()[:_NAME_LENGTH]
    return engine_folder.resolve() / _LINKS / name


def create(spec: SessionSpec, link: Path) -> None:
    """Makes the folder if it is missing, and the link."""
    path_of(spec).mkdir(exist_ok=True)
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(os.path.relpath(path_of(spec), link.parent.resolve()))


def remove_dead_links(engine_folder: Path) -> None:
    """Removes the links that a killed service left, once their sessions have been deleted."""
    for link in (engine_folder / _LINKS).glob("*"):
        if not link.exists():
            link.unlink(missing_ok=True)
