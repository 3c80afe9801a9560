"""Keeps a session's conversation open as its latest setup asks, and reopens it when it must."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, NativeStateLostError
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session.connection import Connection
from omniloop.kit.session.record import SessionRecord
from omniloop.kit.session.requests import FullSpec, read_spec
from omniloop.service.status import CallError, Reason


class Connector:
    """One change at a time. `new_connection` makes one that is not yet open."""

    def __init__(
        self,
        runtime: Runtime,
        record: SessionRecord,
        new_connection: Callable[[FullSpec], Connection],
    ) -> None:
        self.latest: Connection | None = None
        """It may be opening, or closed."""
        self._runtime = runtime
        self._record = record
        self._new_connection = new_connection
        self._changing = asyncio.Lock()

    @property
    def live(self) -> Connection | None:
        """The connection, if it is open or opening."""
        return self.latest if self.latest and self.latest.alive else None

    def ready(self, setup: v1.SessionSetup | None = None) -> Connection | None:
        """The connection, if it can be used at once, and suits any setup that is given."""
        if self._changing.locked():
            return None
        return self.live if setup is None else self._reusable(setup)

    async def connect(self, setup: v1.SessionSetup) -> Connection:
        """A connection that suits the setup."""
        async with self._changing:
            if connection := self._reusable(setup):
                return connection
            spec = read_spec(setup, self._record)
            if str(spec.cwd) != setup.cwd:
                # The router stores the real path, and held that one against its workspace_roots.
                message = f"cwd {setup.cwd!r} now leads through a link, to {str(spec.cwd)!r}."
                raise CallError(Reason.BAD_WORKSPACE, message)
            self._runtime.redactor.learn_route(setup.route)
            await self._close()
            await self._record.lock()
            await self._runtime.require_usable()
            await self._runtime.engine.check(spec)
            connection = self.latest = self._new_connection(spec)
            patience = self._runtime.config.open_seconds
            try:
                # Or else every later turn would queue behind this start.
                async with asyncio.timeout(patience):
                    await connection.open(setup.has_history)
            except TimeoutError:
                message = f"The engine did not open the session in {patience:g} s."
                raise EngineError(Code.STALLED, message) from None
            return connection

    async def discard_native_state(self) -> None:
        """A prompt that brings the whole log as context must find no part of it there already."""
        async with self._changing:
            if (native_ref := self._record.native_ref()) is None:
                return
            await self._close()
            self._record.forget_native_ref()
            with suppress(NativeStateLostError):
                await self._runtime.engine.delete(native_ref)

    def _reusable(self, setup: v1.SessionSetup) -> Connection | None:
        live = self.live
        return live if live and live.spec == read_spec(setup, self._record) else None

    async def _close(self) -> None:
        if self.latest:
            self.latest.begin_close(gently=True)
            await self.latest.closed()
