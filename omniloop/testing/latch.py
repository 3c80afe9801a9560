"""A latch lets the server's thread wake a test's thread or event loop."""

import asyncio
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

DEFAULT_TIMEOUT = 60.0


class Latch:
    """Any thread may set it, and it stays set. A timeout's message names `awaited`."""

    def __init__(self, awaited: str) -> None:
        self._awaited = awaited
        self._future: Future[None] = Future()
        # A running future cannot be cancelled, so one waiter giving up does not end the others.
        self._future.set_running_or_notify_cancel()

    @property
    def is_set(self) -> bool:
        return self._future.done()

    def set(self) -> None:
        with suppress(InvalidStateError):
            self._future.set_result(None)

    def wait(self, timeout: float | None) -> None:
        try:
            self._future.result(timeout)
        except TimeoutError:
            raise self._timed_out(timeout) from None

    async def wait_async(self, timeout: float | None) -> None:
        try:
            await asyncio.wait_for(asyncio.wrap_future(self._future), timeout)
        except TimeoutError:
            if not self.is_set:
                raise self._timed_out(timeout) from None

    def _timed_out(self, timeout: float | None) -> TimeoutError:
        return TimeoutError(f"waited {timeout} s for {self._awaited}")
