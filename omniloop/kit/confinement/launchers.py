"""Confines a process that lasts, such as an agent or an MCP server, with any backend."""

import asyncio
from pathlib import Path

from omniloop.failures import Code
from omniloop.kit import sandbox
from omniloop.kit.confinement.folders import Folders
from omniloop.kit.confinement.machine import Machine
from omniloop.kit.confinement.mounts import mounts_for
from omniloop.kit.confinement.paths import Access, PathTable
from omniloop.kit.driver import EngineError


async def launcher_for(machine: Machine, table: PathTable, folders: Folders) -> list[str]:
    """Returns the words to put before the process's command, or raises `EngineError`."""
    if machine.bubblewrap:
        others = {str(folders.scratch_link): ("--bind", str(folders.scratch))}
        if table.access(str(folders.private)) is not Access.HIDDEN:
            others = {}  # The link is there to be followed.
        mounts = mounts_for(table, others, str(folders.blank_file), None)
        return [*machine.bubblewrap, *mounts.arguments, "--unshare-pid", "--die-with-parent", "--"]
    backend = machine.lesser_backend or await asyncio.to_thread(sandbox.find_backend)
    if backend is None:
        raise EngineError(Code.SANDBOX_UNAVAILABLE, "There is no sandbox here.")
    hidden, readable, writable = (
        [Path(path) for path, access in table.entries.items() if access is wanted]
        for wanted in Access
    )
    return backend.hiding_launcher(writable, readable, hidden)
