"""Runs one conversation's commands in a lasting bubblewrap, and checks the workspace after each."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from omniloop.kit.confinement.folders import Folders
from omniloop.kit.confinement.git.copy import Outcome
from omniloop.kit.confinement.machine import Machine
from omniloop.kit.confinement.mounts import Mounts, Words, mounts_for
from omniloop.kit.confinement.paths import Access, PathTable
from omniloop.kit.confinement.process import Job, SandboxProcess
from omniloop.kit.confinement.proxy import Proxy
from omniloop.kit.confinement.runner_server import Request
from omniloop.kit.confinement.session_paths import OWN_PROGRAMS
from omniloop.kit.confinement.workspace import Workspace
from omniloop.service.tasks import to_the_end


class ShellSandbox:
    """Starts the bubblewrap for the first command, and anew if its mounts are out of date.

    It is never replaced while anything runs in it. `check_paths` raises if it must not start.
    """

    def __init__(
        self,
        machine: Machine,
        folders: Folders,
        workspace: Workspace | None,
        *,
        table: Callable[[], PathTable],
        check_paths: Callable[[], None],
        new_proxy: Callable[[], Proxy | None],
        on_outcome: Callable[[Outcome], None],
    ) -> None:
        self._machine = machine
        self._folders = folders
        self._workspace = workspace
        self._table = table
        self._check_paths = check_paths
        self._new_proxy = new_proxy
        self._on_outcome = on_outcome
        self._process: SandboxProcess | None = None
        self._of_turn: list[Job] = []
        self._is_unchecked = False
        """A command may have changed the workspace since it was last checked."""
        self._expects_approved_change = False
        self._changing = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        """Whether any process of any command is running."""
        return bool(self._process and self._process.jobs)

    @property
    def needs_check(self) -> bool:
        """Whether `check` has anything to do."""
        return self._is_unchecked and self._workspace is not None

    async def run(self, request: Request) -> int:
        """Runs a command until it ends or its runner is killed, and returns its status."""
        async with self._changing:
            process = await self._ready_process()
            self._is_unchecked = True
            job = await process.run(request.command, request.streams)
            self._of_turn = [*(it for it in self._of_turn if not it.ended.is_set()), job]
        request.close_streams()
        obeying = asyncio.create_task(self._obey(request, process, job))
        try:
            status = await asyncio.shield(job.status)
            if not job.may_leave_processes:
                await process.kill([job])
            return status
        finally:
            obeying.cancel()
            await asyncio.wait([obeying])  # It must let go of the runner's socket.

    async def check(self) -> Outcome:
        """Carries the commands' work over to the real repositories, and disarms what is planted."""
        async with self._changing:
            return await self._check()

    async def refresh(self) -> None:
        """Brings what is known of the workspace up to date."""
        async with self._changing:
            await self._refresh()

    async def expect_approved_change(self) -> None:
        """Prepares for a call outside the sandbox, whose changes are the user's own."""
        async with self._changing:
            self._on_outcome(await self._check())
            self._expects_approved_change = True

    def end_turn(self) -> None:
        """Lets what has been started so far outlive the cancel of a later turn."""
        self._of_turn = []

    async def kill_left_by_turn(self) -> None:
        """Kills what the turn's finished commands have left running. Its agent kills the others."""
        for job in self._of_turn:
            job.may_leave_processes = False
        if self._process:
            await self._process.kill([job for job in self._of_turn if job.status.done()])

    async def close(self) -> None:
        """Ends every command, and saves what they have done."""
        if self._process:
            await self._process.close()
        self._on_outcome(await self.check())

    async def _obey(self, request: Request, process: SandboxProcess, job: Job) -> None:
        with suppress(ConnectionError):
            while signals := await asyncio.get_running_loop().sock_recv(request.runner, 100):
                job.send(signals)
        await process.kill([job])

    async def _check(self) -> Outcome:
        if not (self._workspace and self._is_unchecked):
            return Outcome()
        self._is_unchecked = self.is_busy
        return await to_the_end(self._workspace.check, self._expects_approved_change)

    async def _refresh(self) -> None:
        self._on_outcome(await self._check())
        self._expects_approved_change = False
        if self._workspace and not self._is_unchecked:
            self._on_outcome(await to_the_end(self._workspace.adopt))

    async def _ready_process(self) -> SandboxProcess:
        await self._refresh()
        process = self._process
        if process and process.is_running and self._is_unchecked and self.is_busy:
            return process
        mounts = self._mounts()
        if process and process.is_running and process.mounts == mounts:
            return process
        if process:
            await process.close()
        self._check_paths()
        if self._workspace:
            await to_the_end(self._workspace.prepare_mounts)
        process = self._process = SandboxProcess(mounts, self._new_proxy())
        await process.start(self._machine.bubblewrap)
        return process

    def _mounts(self) -> Mounts:
        table, folders, own_tmp = self._table(), self._folders, None
        others: dict[str, Words] = {str(folders.scratch_link): ("--bind", str(folders.scratch))}
        if self._workspace:
            table.protect(self._workspace.protected)
            others |= self._workspace.mounts()
            if self._machine.options.has_own_tmp:
                shown = (
                    path for path, access in table.entries.items() if access is not Access.HIDDEN
                )
                own_tmp = [
                    *shown,
                    *others,
                    *OWN_PROGRAMS,
                    *os.environ.values(),
                    *os.get_exec_path(),
                ]
        return mounts_for(table, others, str(folders.blank_file), own_tmp)
