"""Runs a native process that speaks one JSON object per line and cannot outlive the service."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import psutil
import structlog

from omniloop.failures import Code
from omniloop.kit.driver import EngineError
from omniloop.kit.native import Json
from omniloop.kit.process import subreaper
from omniloop.limits import MAX_NATIVE_LINE_BYTES

_STDERR_TAIL_BYTES = 2000
_JUNK_HEAD_BYTES = 2000
_SIGNALLED = 128
# A flood is this many lines in a row, each this soon after the last: far above any model's pace.
_FLOOD_LINES = 100
_FLOOD_GAP_SECONDS = 0.0005
_GATHER_SECONDS = 0.004
_SMALL_READ_BYTES = 32 * 1024

log = structlog.get_logger()


class Child(asyncio.SubprocessProtocol):
    """One native process. It runs under a subreaper, a small parent that ends all that it starts.

    `on_message` gets each object in order. A line that is not an object comes as
    `{"type": "junk", "text": ...}`. `on_lost` is called if the process ends without being asked to.
    """

    _subreapers: ClassVar[set[int]] = set()

    def __init__(
        self,
        name: str,
        on_message: Callable[[Json], None],
        on_lost: Callable[[Code, str], None],
    ) -> None:
        self.name = name
        self._on_message = on_message
        self._on_lost = on_lost
        self._transport: asyncio.SubprocessTransport | None = None
        self._stop_pipe: int | None = None
        self._partial_line = bytearray()
        self._stderr = b""
        self._overflowed = False
        self._read_at = 0.0
        self._flood_lines = 0
        self._stopping = False
        self._cleanup: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()

    async def start(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str],
        cwd: Path,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """Spawns the process, with exactly this environment."""
        read_end, self._stop_pipe = os.pipe()
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *(sys.executable, "-I", "-S", subreaper.__file__, str(read_end)),
                *map(str, command),
                env=env,
                cwd=cwd,
                pass_fds=(read_end, *pass_fds),
                # Ctrl-C at the service's terminal is for the service, which drains.
                start_new_session=True,
            )
        except BaseException as error:
            self._stopping = True
            self._close_stop_pipe()
            if isinstance(error, OSError):
                raise EngineError(
                    Code.ENGINE_ERROR, f"Cannot start {self.name}: {error}"
                ) from error
            raise
        finally:
            os.close(read_end)

    @property
    def running(self) -> bool:
        """Says whether the process has started and not yet ended."""
        return self._transport is not None and not self._ended.is_set()

    @property
    def subreaper_pid(self) -> int | None:
        """Gives the id of the process's parent, while the process is running."""
        return self._transport.get_pid() if self._transport and self.running else None

    def send(self, message: Json) -> None:
        """Writes one object. If the process has ended, this does nothing and raises nothing."""
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, line: bytes) -> None:
        """Writes an encoded line."""
        if stdin := self._stdin():
            stdin.write(line)

    def descendants(self) -> list[psutil.Process]:
        """Lists the process and all that it started, orphans included, from the oldest on.

        This reads all of `/proc`, so call it in a thread.
        """
        with suppress(psutil.Error):
            if pid := self.subreaper_pid:
                found = psutil.Process(pid).children(recursive=True)
                return sorted(found, key=lambda process: (process.create_time(), process.pid))
        return []

    async def close(self, timeout: float = 3) -> None:
        """Closes the process's input, and kills it if it has not ended after `timeout` seconds."""
        self._stopping = True
        if stdin := self._stdin():
            stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), timeout)
        await self.kill()

    async def kill(self) -> None:
        """Kills the process and all its descendants, and waits until they are gone."""
        self._stopping = True
        self._close_stop_pipe()
        if self._transport:
            await self._ended.wait()

    def describe_exit(self) -> str:
        """Says how the process ended, and what it last wrote to its standard error."""
        if self._overflowed:
            return f"{self.name} wrote a line of over {MAX_NATIVE_LINE_BYTES >> 20} MiB."
        status = self._transport.get_returncode() if self._transport else None
        if status is None:
            how = "is not running"
        elif (number := -status if status < 0 else status - _SIGNALLED) in signal.valid_signals():
            how = f"was killed by signal {number}"
        else:
            how = f"exited with status {status}"
        stderr = " ".join(self._stderr.decode(errors="replace").split())
        return f"{self.name} {how}" + (f": {stderr}" if stderr else ".")

    def obituary(self) -> str:
        """This is the name that `describe_exit` had in release 0.1.0."""
        return self.describe_exit()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        self._subreapers.add(transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != 1:
            self._stderr = (self._stderr + data)[-_STDERR_TAIL_BYTES:]
            return
        if self._overflowed:
            return
        *lines, rest = data.split(b"\n")
        if lines and self._partial_line:
            lines[0] = b"".join((self._partial_line, lines[0]))
            self._partial_line.clear()
        self._partial_line += rest
        for line in lines:
            self._deliver(line)
        if lines and len(data) < _SMALL_READ_BYTES:
            self._gather_if_flooded(len(lines))
        if len(self._partial_line) > MAX_NATIVE_LINE_BYTES:
            self._overflowed = True
            self._partial_line.clear()
            self._close_stop_pipe()

    def process_exited(self) -> None:
        assert self._transport
        self._subreapers.discard(self._transport.get_pid())
        if (self._transport.get_returncode() or 0) < 0:
            self._cleanup = asyncio.create_task(self._kill_adopted())

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._transport
        self._close_stop_pipe()
        self._transport.close()
        if self._cleanup:
            self._cleanup.add_done_callback(lambda _: self._announce_exit())
        else:
            self._announce_exit()

    def _announce_exit(self) -> None:
        self._ended.set()
        if not self._stopping:
            code = Code.LIMIT_EXCEEDED if self._overflowed else Code.ENGINE_CRASHED
            self._on_lost(code, self.describe_exit())

    def _gather_if_flooded(self, line_count: int) -> None:
        """Pauses reading for a moment in a flood, so that lines are handled in batches.

        To wake for each line and commit it would take the processor from the engine.
        """
        loop = asyncio.get_running_loop()
        since, self._read_at = self._read_at, loop.time()
        is_fast = self._read_at - since < line_count * _FLOOD_GAP_SECONDS
        self._flood_lines = self._flood_lines + line_count if is_fast else 0
        stdout = self._transport.get_pipe_transport(1) if self._transport else None
        if self._flood_lines > _FLOOD_LINES and isinstance(stdout, asyncio.ReadTransport):
            stdout.pause_reading()
            loop.call_later(_GATHER_SECONDS, stdout.resume_reading)

    def _deliver(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            if not line.strip():
                return
            message = {"type": "junk", "text": line[:_JUNK_HEAD_BYTES].decode(errors="replace")}
        try:
            self._on_message(message)
        except Exception:
            # One line must not cost the lines behind it, which may be other sessions'.
            log.exception("native_line_failed", child=self.name)

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(0) if self._transport else None
        return pipe if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing() else None

    def _close_stop_pipe(self) -> None:
        if self._stop_pipe is not None:
            os.close(self._stop_pipe)
            self._stop_pipe = None

    async def _kill_adopted(self) -> None:
        """Does the work of a subreaper that was itself killed, whose orphans the service adopts."""
        # They are told apart on the loop: in a thread, a subreaper could be seen before its `exec`.
        while adopted := [
            *filter(self._is_adopted, await asyncio.to_thread(psutil.Process().children))
        ]:
            await asyncio.to_thread(_kill_and_reap, adopted)

    def _is_adopted(self, child: psutil.Process) -> bool:
        try:
            # A subreaper that is just starting is not in `_subreapers` yet.
            is_subreaper = child.pid in self._subreapers or (
                child.status() != psutil.STATUS_ZOMBIE and subreaper.__file__ in child.cmdline()
            )
            return not is_subreaper and os.getsid(child.pid) != os.getsid(0)
        except (psutil.Error, OSError):
            return False


def _kill_and_reap(children: list[psutil.Process]) -> None:
    for child in children:
        with suppress(psutil.Error, ChildProcessError):
            child.kill()
            os.waitpid(child.pid, 0)
