"""One process of an engine service, while the router has a stream to it."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.message import Message

from omniloop import v1
from omniloop.service.status import CallError

if TYPE_CHECKING:
    from omniloop.v1.engine_pb2_grpc import EngineServiceAsyncStub

_CALL_SECONDS = 120


@dataclass(eq=False)
class Instance:
    """What the router knows of it, and the way to it."""

    address: str
    identity: v1.DescribeResponse
    stub: "EngineServiceAsyncStub"
    metadata: tuple[tuple[str, str], ...]
    seniority: int = 0
    """Lower for an epoch that the router met earlier."""
    connected: bool = False
    """Its stream has answered."""
    draining: bool = False
    retired: bool = False
    """The config no longer has its address, so it only finishes its turns."""
    orders: asyncio.Queue[v1.AttachRequest] = field(default_factory=asyncio.Queue)
    """An order that is lost with the stream is given again on the next, from the store."""

    @property
    def epoch(self) -> str:
        """The id of the process."""
        return self.identity.epoch

    @property
    def home_id(self) -> str:
        """The id of its state folder."""
        return self.identity.home_id

    @property
    def takes_work(self) -> bool:
        """Whether it may be given a new session or turn."""
        return self.connected and not self.draining and not self.retired

    async def call(self, method: str, request: Message) -> Any:
        """Makes a unary call. A `CallError` with no reason means that it did not get through."""
        send = getattr(self.stub, method)
        try:
            # In a task, since gRPC cancels a call whose channel closes, and with it the caller.
            attempt = asyncio.ensure_future(
                send(request, metadata=self.metadata, timeout=_CALL_SECONDS)
            )
        except grpc.aio.UsageError as error:
            raise CallError("", str(error), grpc.StatusCode.UNAVAILABLE) from error
        try:
            await asyncio.wait([attempt])
            if attempt.cancelled():
                raise CallError("", "The connection closed.", grpc.StatusCode.UNAVAILABLE)
            return attempt.result()
        except grpc.RpcError as error:
            raise CallError.from_rpc(error) from error
        finally:
            attempt.cancel()


class Instances:
    """The instances that have a stream, by epoch."""

    def __init__(self) -> None:
        self.by_epoch: dict[str, Instance] = {}

    def on_home(self, home_id: str) -> list[Instance]:
        """Those of one home. There are two during an upgrade."""
        return [instance for instance in self.by_epoch.values() if instance.home_id == home_id]

    def serving(self, home_id: str) -> Instance | None:
        """The one that takes a home's new work: the oldest, since it has the sessions open."""
        ready = (instance for instance in self.on_home(home_id) if instance.takes_work)
        return min(ready, key=lambda instance: instance.seniority, default=None)

    def serving_engine(self, engine_id: str) -> list[Instance]:
        """The one that takes new work on each of an engine's homes."""
        instances = self.by_epoch.values()
        homes = {each.home_id: None for each in instances if each.identity.engine == engine_id}
        return [instance for home_id in homes if (instance := self.serving(home_id))]
