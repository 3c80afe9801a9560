"""Finds the commands that an engine has lost hold of.

Engines stop a command by its process group, which `setsid` leaves. Outside a sandbox nothing else
holds such a process, but its environment still says whose it is.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import psutil

from omniloop.kit.child import Child

IsMarked = Callable[[Mapping[str, str]], bool]


def kill_strays(child: Child, is_marked: IsMarked) -> None:
    """Kills the processes whose environment is marked, and their descendants. It blocks."""
    killed: set[psutil.Process] = set()
    # A process may fork between being found and being killed.
    while found := _marked(child, is_marked) - killed:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        killed |= found


def _marked(child: Child, is_marked: IsMarked) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in child.descendants():
        with suppress(psutil.Error):
            if process not in found and is_marked(process.environ()):
                found.update((process, *process.children(recursive=True)))
    return found
