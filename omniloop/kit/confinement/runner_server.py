"""Serves the requests of `inside/runner.py` on a socket that no sandbox can see."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from omniloop.kit.confinement.inside import runner
from omniloop.kit.confinement.sockets import receive_exactly, receive_files
from omniloop.kit.tool_sandbox import Command
from omniloop.limits import MAX_COMMAND_BYTES, MIB
from omniloop.service.tasks import Tasks

CANNOT_RUN = 126


class Request(NamedTuple):
    """What one runner asks for."""

    verb: str
    command: Command
    streams: dict[int, int]
    """Maps the number that each stream has for the command to the one that it has here."""
    runner: socket.socket
    """The runner sends the numbers of signals here, and closes it if it is killed."""

    def close_streams(self) -> None:
        """Lets go of the runner's streams, so that their readers can see the end."""
        while self.streams:
            os.close(self.streams.popitem()[1])


def ended(status: int, remarks: Sequence[str]) -> bytes:
    """Returns the reply that makes a runner print some lines as errors, and exit."""
    text = "".join(f"[sandbox] {remark}\n" for remark in remarks)
    return runner.ENDED + bytes([status]) + text.encode(errors="replace")


def answered(answer: str) -> bytes:
    """Returns the reply to a question."""
    return runner.ANSWERED + b"\0" + answer.encode(errors="replace")


def run_outside(command: Command) -> bytes:
    """Returns the reply that makes a runner become the command."""
    variables = "\0".join(f"{name}={value}" for name, value in command.env.items())
    return runner.RUN_OUTSIDE + b"\0" + os.fsencode(variables)


class RunnerServer:
    """Gives each request to `answer`, and sends back what that returns."""

    def __init__(self, path: Path, answer: Callable[[Request], Awaitable[bytes]]) -> None:
        self._answer = answer
        self._tasks = Tasks()
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._listener.setblocking(False)
        self._tasks.keep_running(self._accept)

    async def close(self) -> None:
        """Stops listening, and hangs up on every runner."""
        await self._tasks.cancel()
        self._listener.close()

    async def _accept(self) -> None:
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            self._tasks.spawn(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        streams: dict[int, int] = {}
        try:
            with connection, suppress(ConnectionError):
                head, files = await receive_files(connection, 4, runner.MAX_STREAMS)
                streams = dict(enumerate(files))
                if (size := int.from_bytes(head)) > MAX_COMMAND_BYTES:
                    reply = ended(
                        CANNOT_RUN, [f"A command has at most {MAX_COMMAND_BYTES // MIB} MiB."]
                    )
                elif size:
                    fields = os.fsdecode(await receive_exactly(connection, size)).split("\0")
                    streams = dict(zip(map(int, fields[2]), files, strict=True))
                    reply = await self._answer(
                        Request(fields[0], _command(fields), streams, connection)
                    )
                else:
                    return
                await asyncio.get_running_loop().sock_sendall(connection, reply)
        finally:
            for stream in streams.values():
                os.close(stream)


def _command(fields: list[str]) -> Command:
    _, cwd, _, count, *rest = fields
    variables = (each.partition("=") for each in rest[int(count) :])
    return Command(rest[: int(count)], {name: value for name, _, value in variables if name}, cwd)
