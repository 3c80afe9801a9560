"""The service's end of one running sandbox, and of the commands in it."""

import asyncio
import marshal
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.confinement.inside import commands, first_process
from omniloop.kit.confinement.mounts import Mounts
from omniloop.kit.confinement.proxy import Proxy
from omniloop.kit.confinement.sockets import receive_exactly, receive_files, send_files
from omniloop.kit.driver import EngineError
from omniloop.kit.tool_sandbox import Command
from omniloop.limits import MAX_RUNNING_COMMANDS
from omniloop.service.tasks import Tasks

CODE_FOLDER = os.path.realpath(Path(__file__).parents[3])

_START = (
    "import sys; sys.path.append(sys.argv[1]);"
    f"from {first_process.__name__} import main; main(*map(int, sys.argv[2:]))"
)
_KILLED = 137
_KILL_SECONDS = 2


class Job:
    """One command, with all that it starts."""

    def __init__(self, link: socket.socket) -> None:
        self.status: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.ended = asyncio.Event()
        """Every process of it has ended, which may be long after it has its status."""
        self.link = link
        self.may_leave_processes = True

    def send(self, order: bytes) -> None:
        """Sends the numbers of signals for the command."""
        with suppress(OSError):
            self.link.send(order)
        # An agent signals a command to stop it, and means all of it.
        self.may_leave_processes &= set(order) <= {signal.SIGWINCH, signal.SIGINT}


class SandboxProcess:
    """A bubblewrap that lasts, so that a server from one command is there for the next.

    With a `proxy` it has a network of its own.
    """

    def __init__(self, mounts: Mounts, proxy: Proxy | None) -> None:
        self.mounts = mounts
        self.jobs: set[Job] = set()
        self.is_supervised = False
        self._proxy = proxy
        self._child = Child("The sandbox", lambda _: None, lambda *_: None)
        self._channel, self._far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._channel.setblocking(False)
        self._sending = asyncio.Lock()
        self._following = Tasks()

    @property
    def is_running(self) -> bool:
        """Whether it can take commands."""
        return self._child.running

    async def start(self, bubblewrap: Sequence[str], *, may_supervise: bool = True) -> None:
        """Starts it, or raises `EngineError`. Call `close` in either case."""
        namespaces = ["--unshare-pid", "--unshare-ipc", *(["--unshare-net"] if self._proxy else [])]
        options = [*namespaces, "--as-pid-1", "--die-with-parent", "--chdir", "/"]
        numbers = (self._far_end.fileno(), int(bool(self._proxy)), int(may_supervise))
        python = [os.path.realpath(sys.executable), "-I", "-S", "-c", _START, CODE_FOLDER]
        command = [*bubblewrap, *self.mounts.arguments, *options, "--", *python, *map(str, numbers)]
        libraries = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with self._far_end:
            await self._child.start(command, env=libraries, cwd=Path("/"), pass_fds=numbers[:1])
        state, listeners = await receive_files(self._channel, 1, 1)
        if not state:
            await self._child.close()
            raise EngineError(Code.SANDBOX_UNAVAILABLE, self._child.describe_exit())
        self.is_supervised = state == first_process.SUPERVISED
        if self._proxy:
            await self._proxy.start(socket.socket(fileno=listeners[0]))

    async def run(self, command: Command, streams: Mapping[int, int]) -> Job:
        """Starts a command with these open files, by their numbers. It may raise `OSError`."""
        if len(self.jobs) >= MAX_RUNNING_COMMANDS:
            raise OSError(f"{MAX_RUNNING_COMMANDS} commands are running already")
        link, far_end = socket.socketpair()
        link.setblocking(False)
        job = Job(link)
        self.jobs.add(job)
        described = marshal.dumps((command.argv, command.env, command.cwd, list(streams)))
        try:
            with far_end:
                async with self._sending:
                    await send_files(self._channel, [far_end.fileno(), *streams.values()])
            await asyncio.get_running_loop().sock_sendall(
                link, len(described).to_bytes(4) + described
            )
        finally:
            self._following.spawn(self._follow(job))
        return job

    async def kill(self, jobs: Sequence[Job]) -> None:
        """Kills all of these jobs' processes, and waits until they are gone."""
        for job in jobs:
            job.send(commands.KILL_ALL)
        try:
            async with asyncio.timeout(_KILL_SECONDS):
                for job in jobs:
                    await job.ended.wait()
        except TimeoutError:  # A command has stopped its own parent.
            await self._child.kill()

    async def close(self) -> None:
        """Ends it, with everything in it."""
        await self._child.kill()
        await self._following.cancel()
        if self._proxy:
            await self._proxy.close()
        self._channel.close()
        self._far_end.close()

    async def _follow(self, job: Job) -> None:
        status = _KILLED
        try:
            status, has_left_processes = await receive_exactly(job.link, 2)
            if has_left_processes:
                job.status.set_result(status)
                await receive_exactly(job.link, 1)
        except ConnectionError:  # Its parent was killed, so nobody knows what is still running.
            await self._child.kill()
        finally:
            self.jobs.discard(job)
            job.link.close()
            job.ended.set()
            if not job.status.done():
                job.status.set_result(status)
