"""Hosts a native process that many sessions share, for an agent that can run many at once."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Generic, Protocol, TypeVar

from omniloop.failures import Code
from omniloop.kit.jsonrpc import JsonRpc
from omniloop.kit.native import Json

_UNUSED_SECONDS = 120


class Listener(Protocol):
    """One session's end of a shared process."""

    def receive(self, message: Json) -> None:
        """Takes a notification or a request that the process sent for this session."""

    def lost(self, code: Code, message: str) -> None:
        """Learns that the process has ended."""


class SharedProcess(ABC):
    """One JSON-RPC process and its listeners. A subclass starts it and sorts its messages.

    It ends by itself after two minutes with no listener and no call. It never starts again.
    """

    def __init__(self, name: str) -> None:
        self.rpc = JsonRpc(name, self.dispatch, self._lose)
        self.is_usable = True
        """This turns false as soon as the process has ended, or has been told to."""
        self._listeners: dict[str, Listener] = {}
        self._open_calls = 0
        self._has_ended = False
        self._starting: asyncio.Task[None] | None = None
        self._unused_timer: asyncio.TimerHandle | None = None
        self._closing_unused: asyncio.Task[None] | None = None

    @abstractmethod
    async def launch(self) -> None:
        """Starts `rpc.child`, and returns once that takes calls. If this raises, it is killed."""

    @abstractmethod
    def dispatch(self, message: Json) -> None:
        """Passes a message from the process to the `listener` that it is for."""

    def release(self) -> None:  # noqa: B027
        """Frees what the subclass holds for the process. This runs once, when that has ended."""

    async def ready(self) -> None:
        """Starts the process, or waits for its start. Cancelling this wait does not stop that."""
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
            # If every caller has stopped waiting, nobody else would read a failure.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._starting)
        self._restart_unused_timer()

    async def request(self, method: str, params: Json) -> Any:
        """Calls a method of the process, and returns its result or raises `EngineError`."""
        self._open_calls += 1
        self._restart_unused_timer()
        try:
            return await self.rpc.call(method, params)
        finally:
            self._open_calls -= 1
            self._restart_unused_timer()

    def listen(self, key: str, listener: Listener) -> None:
        """Adds a listener, under the id by which the process's messages name its session."""
        self._listeners[key] = listener
        self._restart_unused_timer()

    def stop_listening(self, key: str) -> None:
        """Removes a listener, if there is one under this key."""
        self._listeners.pop(key, None)
        self._restart_unused_timer()

    def listener(self, key: str) -> Listener | None:
        """Returns the listener under this key, if there is one."""
        return self._listeners.get(key)

    def listeners(self) -> list[Listener]:
        """Returns every listener."""
        return [*self._listeners.values()]

    async def close(self) -> None:
        """Asks the process to end, and waits until it has."""
        self.is_usable = False
        if self._starting:
            self._starting.cancel()
            await asyncio.wait([self._starting])
        await self.rpc.close()
        self._lose(Code.ENGINE_CRASHED, f"{self.rpc.child.name} was stopped.")

    async def kill(self, why: str) -> None:
        """Ends the process by force, and tells every listener why."""
        self.is_usable = False
        await self.rpc.kill()
        self._lose(Code.ENGINE_CRASHED, why)

    async def _start(self) -> None:
        try:
            await self.launch()
        except Exception:
            await self.kill(f"{self.rpc.child.name} did not start.")
            raise
        self._restart_unused_timer()

    def _restart_unused_timer(self) -> None:
        if self._unused_timer:
            self._unused_timer.cancel()
            self._unused_timer = None
        has_started = self._starting is not None and self.rpc.child.running
        if has_started and self.is_usable and not (self._listeners or self._open_calls):
            loop = asyncio.get_running_loop()
            self._unused_timer = loop.call_later(_UNUSED_SECONDS, self._close_unused)

    def _close_unused(self) -> None:
        self.is_usable = False
        self._closing_unused = asyncio.create_task(self.close())

    def _lose(self, code: Code, message: str) -> None:
        if self._has_ended:
            return
        self._has_ended, self.is_usable = True, False
        self._restart_unused_timer()
        self.release()
        listeners, self._listeners = self._listeners, {}
        for listener in listeners.values():
            listener.lost(code, message)


Kind = TypeVar("Kind", bound=Hashable)
Process = TypeVar("Process", bound=SharedProcess)


class SharedProcesses(Generic[Kind, Process]):
    """Keeps one process for each kind of session, and replaces a process that has ended."""

    def __init__(self, make: Callable[[Kind], Process]) -> None:
        self._make = make
        self._processes: dict[Kind, Process] = {}

    async def get(self, kind: Kind) -> Process:
        """Returns the process for this kind of session, once it takes calls."""
        process = self._processes.get(kind)
        if process is None or not process.is_usable:
            process = self._processes[kind] = self._make(kind)
        await process.ready()
        return process

    async def close(self) -> None:
        """Ends all the processes."""
        await asyncio.gather(*(process.close() for process in self._processes.values()))
