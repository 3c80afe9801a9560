"""The two clients. Their methods are in `omniloop.client.api`."""

from typing import TYPE_CHECKING, Self

from omniloop.client.api import Api
from omniloop.client.connection import AsyncConnection, BlockingConnection
from omniloop.client.tool_calls import AsyncToolCalls, ToolCalls
from omniloop.client.turn import AsyncTurn, Turn
from omniloop.client.twins import Blocking

if TYPE_CHECKING:
    from omniloop.v1.router_pb2_grpc import RouterServiceAsyncStub, RouterServiceStub


class Client(Api[Turn], Blocking):
    """A blocking client of the router. Threads may share one."""

    _connection_type = BlockingConnection
    _calls_type = ToolCalls
    _turn_type = Turn

    @property
    def stub(self) -> "RouterServiceStub":
        """The generated stub, for raw calls. It adds the token, and nothing else."""
        stub: RouterServiceStub = self._connection.stub
        return stub

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(Api[AsyncTurn]):
    """`Client`, for `await` and `async for`. It belongs to the event loop of its first call."""

    _connection_type = AsyncConnection
    _calls_type = AsyncToolCalls
    _turn_type = AsyncTurn

    @property
    def stub(self) -> "RouterServiceAsyncStub":
        """The generated stub, for raw calls. It adds the token, and nothing else."""
        stub: RouterServiceAsyncStub = self._connection.stub
        return stub

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
