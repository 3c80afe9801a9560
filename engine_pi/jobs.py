"""What Pi's commands leave running."""

from contextlib import suppress
from pathlib import Path

import psutil

from omniloop.kit.child import Child


class Jobs:
    """The descendants of one Pi that are neither its own nor its sandbox."""

    def __init__(self, child: Child, node: Path) -> None:
        self.may_exist = False
        """Set it when a tool runs. Listing processes takes milliseconds."""
        self._child = child
        self._node = node
        self._older: set[psutil.Process] = set()

    def running(self) -> set[psutil.Process]:
        """All of them."""
        if not self.may_exist:
            return set()
        everyone = self._child.descendants()
        node = str(self._node.resolve())
        for process in everyone:
            with suppress(psutil.Error):
                if process.exe() == node:
                    return set(everyone) - {*process.parents(), process, *process.children(True)}
        return set()

    def note_older(self) -> None:
        """Those that run now are not the next turn's."""
        self._older = self.running()
        self.may_exist = bool(self._older)

    def kill_new(self) -> None:
        """Pi kills a command's process group, which misses whatever left it."""
        killed: set[psutil.Process] = set()
        while jobs := [job for job in self.running() - killed if self._is_new(job)]:
            for job in jobs:
                with suppress(psutil.Error):
                    job.kill()
            killed.update(jobs)

    def _is_new(self, job: psutil.Process) -> bool:
        try:
            return self._older.isdisjoint([job, *job.parents()])
        except psutil.Error:
            return False
