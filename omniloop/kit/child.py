"""A native process that speaks one JSON object per line, and cannot outlive the service."""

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
from omniloop.kit.process import keeper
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
    """One process, run under a keeper.

    `on_message` gets each object in order. A line that is no object comes as
    `{"type": "junk", "text": ...}`. `on_lost` is told if the process ends unasked.
    """

    _keepers: ClassVar[set[int]] = set()

    def __init__(
        self,
        name: str,
        on_message: Callable[[Json], None],
        on_lost: Callable[[Code, str], None],
    ) -> None:
        self._name = name
        self._on_message = on_message
        self._on_lost = on_lost
        self._transport: asyncio.SubprocessTransport | None = None
        self._lifeline: int | None = None
        self._partial_line = bytearray()
        self._stderr = b""
        self._overflowed = False
        self._read_at = 0.0
        self._flood_lines = 0
        self._stopping = False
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
        keepers_end, self._lifeline = os.pipe()
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *(sys.executable, "-I", "-S", keeper.__file__, str(keepers_end)),
                *map(str, command),
                env=env,
                cwd=cwd,
                pass_fds=(keepers_end, *pass_fds),
                # Ctrl-C at the service's terminal is for the service, which drains.
                start_new_session=True,
            )
        except BaseException as error:
            self._stopping = True
            self._cut_lifeline()
            if isinstance(error, OSError):
                raise EngineError(
                    Code.ENGINE_ERROR, f"Cannot start {self._name}: {error}"
                ) from error
            raise
        finally:
            os.close(keepers_end)

    @property
    def running(self) -> bool:
        """Whether it has started and not yet ended."""
        return self._transport is not None and not self._ended.is_set()

    def send(self, message: Json) -> None:
        """Writes one object. If the process has ended, `on_lost` says so, not this."""
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, line: bytes) -> None:
        """Writes an encoded line."""
        if stdin := self._stdin():
            stdin.write(line)

    def descendants(self) -> list[psutil.Process]:
        """The process itself, then all that it started, orphans included. Oldest first."""
        with suppress(psutil.Error):
            if self._transport and self.running:
                found = psutil.Process(self._transport.get_pid()).children(recursive=True)
                return sorted(found, key=lambda process: (process.create_time(), process.pid))
        return []

    async def close(self, timeout: float = 3) -> None:
        """Closes its input, and kills it if that does not end it in time."""
        self._stopping = True
        if stdin := self._stdin():
            stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), timeout)
        await self.kill()

    async def kill(self) -> None:
        """Ends it and all its descendants, and waits until they are gone."""
        self._stopping = True
        self._cut_lifeline()
        if self._transport:
            await self._ended.wait()

    def obituary(self) -> str:
        """How it ended, with its last words."""
        if self._overflowed:
            return f"{self._name} wrote a line of over {MAX_NATIVE_LINE_BYTES >> 20} MiB."
        status = self._transport.get_returncode() if self._transport else None
        if status is None:
            how = "is not running"
        elif (number := -status if status < 0 else status - _SIGNALLED) in signal.valid_signals():
            how = f"was killed by signal {number}"
        else:
            how = f"exited with status {status}"
        last_words = " ".join(self._stderr.decode(errors="replace").split())
        return f"{self._name} {how}" + (f": {last_words}" if last_words else ".")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport
        self._keepers.add(transport.get_pid())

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
            self._cut_lifeline()

    def process_exited(self) -> None:
        assert self._transport
        self._keepers.discard(self._transport.get_pid())
        if (self._transport.get_returncode() or 0) < 0:
            self._kill_strays()

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._transport
        self._cut_lifeline()
        self._transport.close()
        self._ended.set()
        if not self._stopping:
            code = Code.LIMIT_EXCEEDED if self._overflowed else Code.ENGINE_CRASHED
            self._on_lost(code, self.obituary())

    def _gather_if_flooded(self, line_count: int) -> None:
        """Waking for each line, and committing it, would take the processor from the engine."""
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
            log.exception("native_line_failed", child=self._name)

    def _stdin(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(0) if self._transport else None
        return pipe if isinstance(pipe, asyncio.WriteTransport) and not pipe.is_closing() else None

    def _cut_lifeline(self) -> None:
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None

    def _kill_strays(self) -> None:
        """Does the work of a keeper that was itself killed. The service has adopted its orphans."""
        while strays := [child for child in psutil.Process().children() if self._is_stray(child)]:
            for stray in strays:
                with suppress(psutil.Error, ChildProcessError):
                    stray.kill()
                    os.waitpid(stray.pid, 0)

    def _is_stray(self, child: psutil.Process) -> bool:
        try:
            # A keeper that is just starting is not in `_keepers` yet.
            is_keeper = child.pid in self._keepers or (
                child.status() != psutil.STATUS_ZOMBIE and keeper.__file__ in child.cmdline()
            )
            return not is_keeper and os.getsid(child.pid) != os.getsid(0)
        except (psutil.Error, OSError):
            return False
