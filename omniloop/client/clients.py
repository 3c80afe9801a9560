"""Defines the two clients. They inherit their methods from `api` and the modules that add to it."""

from typing import TYPE_CHECKING, Self

from omniloop.client.blocking import Blocking
from omniloop.client.connection import AsyncConnection, BlockingConnection
from omniloop.client.finding import FindingApi
from omniloop.client.one_call import OneCallApi
from omniloop.client.suggestions import SuggestionApi
from omniloop.client.tokens import TokenApi
from omniloop.client.tool_calls import AsyncToolCalls, ToolCalls
from omniloop.client.turn import AsyncTurn, Turn
from omniloop.client.workspaces import WorkspaceApi

if TYPE_CHECKING:
    from omniloop.v1.router_pb2_grpc import RouterServiceAsyncStub, RouterServiceStub


class Client(
    WorkspaceApi[Turn],
    FindingApi[Turn],
    SuggestionApi[Turn],
    TokenApi[Turn],
    OneCallApi[Turn],
    Blocking,
):
    """Calls the router, and blocks until it answers. Several threads may share one client.

    Use it in a `with` block, or call `close` when you are done. A call that the router refuses
    raises `CallError`.
    """

    _connection_type = BlockingConnection
    _calls_type = ToolCalls
    _turn_type = Turn

    @property
    def stub(self) -> "RouterServiceStub":
        """Gives the generated gRPC stub, for direct calls. It adds the token, and never retries."""
        stub: RouterServiceStub = self._connection.stub
        return stub

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(
    WorkspaceApi[AsyncTurn],
    FindingApi[AsyncTurn],
    SuggestionApi[AsyncTurn],
    TokenApi[AsyncTurn],
    OneCallApi[AsyncTurn],
):
    """Has the same methods as `Client`, for use with `await` and `async for`.

    Use it only on the event loop on which it made its first call.
    """

    _connection_type = AsyncConnection
    _calls_type = AsyncToolCalls
    _turn_type = AsyncTurn

    @property
    def stub(self) -> "RouterServiceAsyncStub":
        """Gives the generated gRPC stub, for direct calls. It adds the token, and never retries."""
        stub: RouterServiceAsyncStub = self._connection.stub
        return stub

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
