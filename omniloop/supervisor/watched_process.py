"""Follows one process of a service from the supervisor's event loop, from its start to its exit."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home.discovery import announcements
from omniloop.home.watch import watching
from omniloop.service.tasks import first_of
from omniloop.supervisor.logs import MAX_LINE_BYTES
from omniloop.supervisor.process import ServiceProcess

_START_SECONDS = 120
_HURRY_SECONDS = 15
_LAST_LINES_SECONDS = 1
_MAX_REASON_LENGTH = 500


class CrashError(OmniloopError):
    """A process failed to start without saying why, so only its output can tell."""


class WatchedProcess:
    """Starts the process. A thread passes each line that the process writes to `log`."""

    def __init__(
        self, home: Path, service: str, command: Sequence[str], log: Callable[[bytes], None]
    ) -> None:
        self.exited = asyncio.Event()
        self.address = ""
        """This is empty until the process serves."""
        self._home = home
        self._last_line = b""
        # The service sees a pipe, so it cannot tell that a person reads its log.
        defaults = {"OMNILOOP_LOG_FORMAT": "text"} if sys.stderr.isatty() else {}
        our_end, their_end = os.pipe()
        try:
            self.process = ServiceProcess(
                service, command, {**defaults, **os.environ}, log=their_end
            )
        except OmniloopError:
            os.close(our_end)
            raise
        finally:
            os.close(their_end)
        reader = threading.Thread(target=self._read_output, args=(our_end, log), daemon=True)
        reader.start()
        gone: Future[None] = Future()
        asyncio.wrap_future(gone).add_done_callback(lambda _: self.exited.set())
        threading.Thread(target=self._await_exit, args=(reader, gone), daemon=True).start()

    async def wait_until_serving(self) -> None:
        """Waits for the process to announce itself. If this raises, the process is gone."""
        if self.address:
            return
        changed = asyncio.Event()
        try:
            async with asyncio.timeout(_START_SECONDS):
                with watching([self._home / "run"], changed.set):
                    while not self._read_address():
                        if self.exited.is_set():
                            raise self._start_error()
                        await first_of(self.exited, changed)
                        changed.clear()
        except TimeoutError:
            await self.abort()
            raise CrashError(f"{self.process.name} did not start in {_START_SECONDS} s.") from None

    async def drain(self, hurry: asyncio.Event) -> None:
        """Lets the process finish its work and exit, and aborts it once `hurry` is set."""
        self.process.drain()
        await first_of(self.exited, hurry)
        await self.abort()

    async def abort(self) -> None:
        """Tells the process to drop its work, and kills it if it will not."""
        self.process.hurry()
        await first_of(self.exited, timeout=_HURRY_SECONDS)
        self.process.kill()
        await self.exited.wait()

    def _read_address(self) -> str:
        self.address = self.process.address_in(announcements(self._home)) or ""
        return self.address

    def _start_error(self) -> OmniloopError:
        words = self._last_line.decode(errors="replace").strip()[:_MAX_REASON_LENGTH]
        if words.startswith("Error: "):  # This is the service's own account, written for a person.
            return OmniloopError(words.removeprefix("Error: "))
        last_words = f": {words.removesuffix('.')}" if words else ""
        return CrashError(f"{self.process.name} {self.process.outcome}{last_words}.")

    def _read_output(self, pipe: int, log: Callable[[bytes], None]) -> None:
        with os.fdopen(pipe, "rb") as output:
            while line := output.readline(MAX_LINE_BYTES):
                self._last_line = line.strip() or self._last_line
                log(line)

    def _await_exit(self, reader: threading.Thread, gone: Future[None]) -> None:
        self.process.popen.wait()
        self.process.hurry()  # The command may have been only a wrapper around the service.
        reader.join(_LAST_LINES_SECONDS)
        gone.set_result(None)
