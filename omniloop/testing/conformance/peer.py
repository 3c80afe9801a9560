"""Plays the router's end of the protocol, and checks all that the service streams back."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import Message

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.errors import OmniloopError
from omniloop.testing.conformance.promise import BrokenPromiseError, require
from omniloop.v1.engine_pb2_grpc import EngineServiceStub
from omniloop.vocabulary import PROTOCOL_VERSION

USE_A_SPARE = "Start one for the checks alone, with a new $OMNILOOP_HOME."
_ID_PREFIX = "conformance-"
_FINISH_SECONDS = 5


def our_id() -> str:
    """Makes an id for a session, turn or message that no router would choose."""
    return _ID_PREFIX + new_id()


class Peer:
    """A stand-in for the router. It reads the outbox only while a check waits for something."""

    def __init__(self, channel: grpc.aio.Channel, token: str, patience: float) -> None:
        self.channel = channel
        self.patience = patience
        self.identity = v1.DescribeResponse()
        self.logs: dict[str, list[v1.Event]] = {}
        self.entries: list[v1.OutboxEntry] = []
        """It keeps every entry that it has acknowledged."""
        self.stream: Any = None
        self._stub = EngineServiceStub(channel)
        self._token = token
        self._checkers: dict[str, grammar.Checker] = {}
        self._cursor = 0

    async def call(self, method: str, request: Message, token: str = "") -> Any:
        """Makes a unary call."""
        send = getattr(self._stub, method)
        return await send(request, metadata=self._metadata(token), timeout=self.patience)

    async def knock(self, token: str) -> None:
        """Opens a stream and sends nothing, because a write could hide a refusal's status."""
        await self._read(self._stub.Attach(metadata=self._metadata(token)), "a refusal")

    async def greet(self, **changes: Any) -> tuple[Any, v1.AttachResponse]:
        """Opens a stream, with these changes to a proper hello. Returns it and its first batch."""
        hello = {"protocol_version": PROTOCOL_VERSION, "epoch": self.identity.epoch, **changes}
        stream = self._stub.Attach(metadata=self._metadata())
        await _write(stream, v1.AttachRequest(hello=v1.Hello(cursor=self._cursor, **hello)))
        return stream, await self._read(stream, "the first response of the stream")

    async def attach(self, open_turn_ids: Iterable[str] = ()) -> None:
        """Opens the stream that the checks use, from the last position acknowledged."""
        self.stream, batch = await self.greet(open_turn_ids=list(open_turn_ids))
        await self._take(batch)

    def detach(self) -> None:
        """Drops the stream, as a router that dies does."""
        if self.stream is not None:
            self.stream.cancel()

    async def finish(self) -> None:
        """Ends the stream in order, so that the last acknowledgement arrives."""
        await self.stream.done_writing()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stream.code(), _FINISH_SECONDS)

    async def order(self, **kind: Any) -> None:
        """Sends one `AttachRequest`."""
        await _write(self.stream, v1.AttachRequest(**kind))

    def follow(self, session_id: str) -> None:
        """Keeps a log for a session, and holds its events to the grammar."""
        self.logs[session_id] = []
        self._checkers[session_id] = grammar.Checker()

    def stop_checking(self) -> None:
        """Stops checking the existing sessions, so that a fault is reported only once."""
        self._checkers.clear()

    async def until(self, condition: Callable[[], object], awaited: str) -> None:
        """Reads and acknowledges until the condition holds."""
        deadline = asyncio.get_running_loop().time() + self.patience
        while not condition():
            await self._take(await self._read(self.stream, awaited, deadline))

    async def until_entry(self, **kind: Any) -> None:
        """Reads up to the next such `OutboxEntry`."""
        entry, known = v1.OutboxEntry(**kind), len(self.entries)
        await self.until(lambda: entry in self.entries[known:], f"`{entry.WhichOneof('kind')}`")

    async def peek(self) -> list[v1.OutboxEntry]:
        """Returns the next entries, without logging or acknowledging them."""
        while not (batch := await self._read(self.stream, "an entry of the outbox")).entries:
            pass
        return list(batch.entries)

    def _metadata(self, token: str = "") -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {token or self._token}"),)

    async def _read(self, stream: Any, awaited: str, deadline: float = 0) -> v1.AttachResponse:
        try:
            async with asyncio.timeout_at(
                deadline or asyncio.get_running_loop().time() + self.patience
            ):
                batch = await stream.read()
        except TimeoutError:
            raise BrokenPromiseError(f"Waited {self.patience:g} s for {awaited}.") from None
        if not isinstance(batch, v1.AttachResponse):
            raise OmniloopError(
                f"The service ended the stream, as it does when a router attaches. {USE_A_SPARE}"
            )
        return batch

    async def _take(self, batch: v1.AttachResponse) -> None:
        if batch.draining:
            raise OmniloopError("The service is shutting down.")
        if not batch.entries:
            return
        self._refuse_foreign(batch.entries)
        # An earlier run may have used the first positions of this epoch.
        expected = self._cursor + len(batch.entries) if self._cursor else batch.cursor
        self._cursor = batch.cursor
        self.entries += batch.entries
        await self.order(acknowledge=batch.cursor)
        require(batch.cursor == expected, f"A batch has the cursor {batch.cursor}, not {expected}.")
        for entry in batch.entries:
            if entry.event.session_id in self._checkers:
                self._log(entry.event)

    def _refuse_foreign(self, entries: Iterable[v1.OutboxEntry]) -> None:
        """Stops at events that are meant for a router, since acknowledging would lose them."""
        for event in (entry.event for entry in entries if entry.HasField("event")):
            if not (event.session_id.startswith(_ID_PREFIX) or event.session_id in self.logs):
                raise OmniloopError(f"The service holds events for a router. {USE_A_SPARE}")
            if event.HasField("subagent_started"):
                self.follow(event.subagent_started.session_id)

    def _log(self, sent: v1.Event) -> None:
        log, event = self.logs[sent.session_id], v1.Event()
        event.CopyFrom(sent)
        event.seq = len(log) + 1
        log.append(event)
        require(event.HasField("time"), f"A `{event.WhichOneof('kind')}` event has no time.")
        try:
            self._checkers[event.session_id].accept(event)
        except grammar.GrammarError as error:
            raise BrokenPromiseError(str(error)) from None


async def _write(stream: Any, request: v1.AttachRequest) -> None:
    # The next read says why the stream broke.
    with suppress(grpc.RpcError, asyncio.InvalidStateError):
        await stream.write(request)
