"""Finds and kills the commands that a native process can no longer stop by itself.

An engine stops a command by killing its process group, which misses a process that called
`setsid`. Such a process is still among `Child.descendants`. There are two ways to tell whose it is:
by its environment if sessions share the native process, or else by when it appeared.

Listing processes reads all of `/proc`, so every coroutine here does that in a thread.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from omniloop.kit.child import Child

IsMarked = Callable[[Mapping[str, str]], bool]
"""Says whether a process with this environment is one to kill."""


async def kill_marked(child: Child, is_marked: IsMarked) -> None:
    """Kills each descendant whose environment is marked, and everything that it started."""
    await asyncio.to_thread(kill_marked_blocking, child, is_marked)


def kill_marked_blocking(child: Child, is_marked: IsMarked) -> None:
    """Does the work of `kill_marked` in the caller's thread."""

    def marked() -> set[psutil.Process]:
        found: set[psutil.Process] = set()
        for process in child.descendants():
            with suppress(psutil.Error):
                if process not in found and is_marked(process.environ()):
                    found.update((process, *process.children(recursive=True)))
        return found

    _kill_all(marked)


class Orphans:
    """The processes that one native process started, and that no longer descend from it.

    If a sandbox launches the native process, give its `executable`, so that the sandbox's own
    processes are not taken for it.
    """

    def __init__(self, child: Child, executable: Path | None = None) -> None:
        self._child = child
        self._executable = executable and str(executable.resolve())

    def exist(self) -> bool:
        """Says whether any runs now. It reads only a few files, so it needs no thread."""
        # Orphans go to the subreaper or to the sandbox, which otherwise have one child each.
        pid = self._child.subreaper_pid
        with suppress(psutil.Error):
            while pid and len(children := _children_of(pid)) == 1:
                pid = children[0]
                if self._is_native(psutil.Process(pid)):
                    return False
            return bool(pid and children)
        return False

    async def running(self) -> set[psutil.Process]:
        """Lists those that run now."""
        return await asyncio.to_thread(self._list)

    async def kill(self, spare: set[psutil.Process]) -> None:
        """Kills them all, except those in `spare` and whatever those have started.

        To end one turn's processes only, spare what `running` gave before its first command.
        """
        await asyncio.to_thread(
            _kill_all, lambda: {it for it in self._list() if not _descends(it, spare)}
        )

    def _list(self) -> set[psutil.Process]:
        everyone = self._child.descendants()
        for native in everyone:
            with suppress(psutil.Error):
                if self._is_native(native):
                    return {*everyone} - {*native.parents(), native, *native.children(True)}
        return set()

    def _is_native(self, process: psutil.Process) -> bool:
        """The caller asks about the oldest descendants first, and stops at the first match."""
        return self._executable is None or process.exe() == self._executable


def _children_of(pid: int) -> list[int]:
    try:
        return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split())]
    except OSError:  # Not every kernel has this file.
        return [child.pid for child in psutil.Process(pid).children()]


def _descends(process: psutil.Process, ancestors: set[psutil.Process]) -> bool:
    with suppress(psutil.Error):
        return not ancestors.isdisjoint([process, *process.parents()])
    return True


def _kill_all(find: Callable[[], set[psutil.Process]]) -> None:
    killed: set[psutil.Process] = set()
    # A process may fork between being found and being killed.
    while found := find() - killed:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        killed |= found
