"""Finds the commands that dsh has lost hold of.

dsh stops a command by its process group, which `setsid` leaves. Outside the sandbox nothing else
holds such a process, so the plugin marks every shell's environment with its session and turn.
"""

from contextlib import suppress

import psutil

from omniloop.kit.child import Child

_MARK_VARIABLE = "DSH_OMNILOOP_TURN"


def kill_strays(child: Child, mark: str) -> None:
    """Kills the processes whose mark starts with `mark`, and their descendants. It blocks."""
    killed: set[psutil.Process] = set()
    # A process may fork between being found and being killed.
    while found := _marked(child, mark) - killed:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        killed |= found


def _marked(child: Child, mark: str) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in child.descendants():
        with suppress(psutil.Error):
            if process not in found and process.environ().get(_MARK_VARIABLE, "").startswith(mark):
                found.update((process, *process.children(recursive=True)))
    return found
