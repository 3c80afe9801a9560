"""One run of a service, as the supervisor's event loop sees it."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home.discovery import announcements
from omniloop.service.tasks import first_of
from omniloop.supervisor.process import ServiceProcess

_START_SECONDS = 120
_HURRY_SECONDS = 15
_LAST_WORDS_SECONDS = 1
_POLL_SECONDS = 0.025
_MAX_LINE_BYTES = 1 << 20
_MAX_REASON_LENGTH = 500


class Instance:
    """Starts the process, and hands each line that it writes to `log`, from a thread."""

    def __init__(
        self, home: Path, service: str, command: Sequence[str], log: Callable[[bytes], None]
    ) -> None:
        self.exited = asyncio.Event()
        self.address = ""
        """Empty until it serves."""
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
        relay = threading.Thread(target=self._relay, args=(our_end, log), daemon=True)
        relay.start()
        gone: Future[None] = Future()
        asyncio.wrap_future(gone).add_done_callback(lambda _: self.exited.set())
        threading.Thread(target=self._await_exit, args=(relay, gone), daemon=True).start()

    async def serve(self) -> None:
        """Waits until it serves. If it never does, it is gone, and the error says why."""
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while not (address := self.process.address_in(announcements(self._home))):
            if self.exited.is_set():
                raise OmniloopError(self._why_it_failed())
            if asyncio.get_running_loop().time() > deadline:
                await self.abort()
                raise OmniloopError(f"{self.process.name} did not start in {_START_SECONDS} s.")
            await first_of(self.exited, timeout=_POLL_SECONDS)
        self.address = address

    async def retire(self, hurry: asyncio.Event) -> None:
        """Lets it finish its work, until `hurry` is set."""
        self.process.drain()
        await first_of(self.exited, hurry)
        await self.abort()

    async def abort(self) -> None:
        """Has it drop its work, and kills it if it will not."""
        self.process.hurry()
        await first_of(self.exited, timeout=_HURRY_SECONDS)
        self.process.kill()
        await self.exited.wait()

    def _why_it_failed(self) -> str:
        words = self._last_line.decode(errors="replace").strip()[:_MAX_REASON_LENGTH]
        if words.startswith("Error: "):  # The service's own account, written for a person.
            return words.removeprefix("Error: ")
        return f"{self.process.name} {self.process.outcome}{f': {words}' if words else '.'}"

    def _relay(self, pipe: int, log: Callable[[bytes], None]) -> None:
        with os.fdopen(pipe, "rb") as output:
            while line := output.readline(_MAX_LINE_BYTES):
                self._last_line = line.strip() or self._last_line
                log(line)

    def _await_exit(self, relay: threading.Thread, gone: Future[None]) -> None:
        self.process.popen.wait()
        self.process.hurry()  # The command may have been only a wrapper around the service.
        relay.join(_LAST_WORDS_SECONDS)
        gone.set_result(None)
