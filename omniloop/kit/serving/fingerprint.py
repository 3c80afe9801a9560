"""Tells whether any of a set of files has changed, without reading them."""

import stat
from collections.abc import Iterable
from pathlib import Path

Fingerprint = list[tuple[object, ...]]

_MAX_FILES = 2000


def fingerprint_of(paths: Iterable[Path]) -> Fingerprint | None:
    """Describes these files and all that is in these folders. This blocks.

    It returns None if there are too many files, as there are in a loop of links.
    """
    waiting, found = list(paths), Fingerprint()
    while waiting:
        path = waiting.pop()
        try:
            status = path.stat()
            if stat.S_ISDIR(status.st_mode):
                waiting += sorted(path.iterdir())
                found.append((path,))
            else:
                found.append((path, status.st_ino, status.st_ctime_ns, status.st_size))
        except OSError:
            continue
        if len(found) + len(waiting) > _MAX_FILES:
            return None
    return found
