"""Lets the services of one home find each other, and lists the engines that are installed.

Each service writes its address to a file under `run/` and holds a lock on it. The kernel drops
the lock however the service ends, so a file that can be locked is out of date.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from omniloop.home import make_folder
from omniloop.home.locks import try_lock, wait_for_lock

ROUTER = "@router"
"""The router's name among the engines' ids, none of which can start with "@"."""


@dataclass(frozen=True)
class Announcement:
    """A service that is running and ready."""

    service: str
    address: str
    pid: int


@contextmanager
def announced(home: Path, service: str, address: str) -> Iterator[None]:
    """Announces this process for as long as the block runs."""
    path = make_folder(home / "run") / f"{service}.{os.getpid()}.json"
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        wait_for_lock(file)
        json.dump(asdict(Announcement(service, address, os.getpid())), file)
        file.flush()
        draft.rename(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def announcements(home: Path) -> list[Announcement]:
    """Returns the services that are running on this home, and deletes out-of-date files."""
    found = []
    for path in sorted((home / "run").glob("*.json")):
        try:
            with path.open(encoding="utf-8") as file:
                if try_lock(file, shared=True):
                    path.unlink()
                else:
                    fields = json.load(file)
                    found.append(Announcement(fields["service"], fields["address"], fields["pid"]))
        except OSError:
            continue
    return found


def installed_engines() -> dict[str, str]:
    """Maps the id of each engine in this environment to the module that `python -m` runs as it."""
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group="omniloop.engines")}
