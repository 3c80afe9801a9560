"""What an interrupt spares: background tasks, and commands that have left their parent."""

from contextlib import suppress

import psutil

from omniloop.kit.child import Child


class Leftovers:
    """Those of one turn. What earlier turns started is not a cancel's to end."""

    def __init__(self, child: Child) -> None:
        self.tasks: set[str] = set()
        self._child = child
        self._older: set[psutil.Process] | None = None

    def before_command(self) -> None:
        """Only a turn that runs a command pays for listing the processes."""
        if self._older is None:
            self._older = self._orphans()

    def kill_orphans(self) -> None:
        """Kills the new ones, with all that they started."""
        if (older := self._older) is None:
            return
        killed: set[psutil.Process] = set()
        # A process may fork between being found and being killed.
        while found := {it for it in self._orphans() - killed if not _descends(it, older)}:
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
            killed |= found

    def _orphans(self) -> set[psutil.Process]:
        """The keeper's descendants that are not Claude Code's."""
        try:
            claude, *others = self._child.descendants()
            return {*others} - {*claude.children(recursive=True)}
        except (psutil.Error, ValueError):
            return set()


def _descends(process: psutil.Process, ancestors: set[psutil.Process]) -> bool:
    try:
        return not ancestors.isdisjoint([process, *process.parents()])
    except psutil.Error:
        return True
