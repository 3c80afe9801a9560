"""Holds the gateway's channel to the router. Each call brings its own token."""

from collections.abc import AsyncGenerator
from typing import Any

import grpc
from google.protobuf.message import Message

from omniloop.client.connection import BROKEN, Metadata
from omniloop.client.endpoint import Endpoint
from omniloop.service.channels import CLIENT_OPTIONS
from omniloop.service.status import CallError, Reason
from omniloop.v1.router_pb2_grpc import RouterServiceStub

_UNREACHABLE = "The router does not answer. The call may or may not have taken effect."


class Upstream:
    """It never repeats a call, since only the host knows whether that is safe."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._connect(endpoint.locate())

    async def call(self, method: str, request: Message, metadata: Metadata) -> Any:
        """Makes a unary call."""
        try:
            return await getattr(self._stub, method)(request, metadata=metadata)
        except grpc.RpcError as failure:
            raise self._refusal(failure) from None

    async def stream(
        self, method: str, request: Message, metadata: Metadata
    ) -> AsyncGenerator[Any]:
        """Yields a streaming call's responses, and reads none before it is wanted."""
        call = getattr(self._stub, method)(request, metadata=metadata)
        try:
            while response := await call.read():  # grpc.aio.EOF is false, and a message never is.
                yield response
        except grpc.RpcError as failure:
            raise self._refusal(failure) from None
        finally:
            call.cancel()

    async def aclose(self) -> None:
        """Ends every call."""
        await self._channel.close()

    def _connect(self, address: str) -> None:
        self._address = address
        if credentials := self._endpoint.credentials:
            self._channel = grpc.aio.secure_channel(address, credentials, CLIENT_OPTIONS)
        else:
            self._channel = grpc.aio.insecure_channel(address, CLIENT_OPTIONS)
        self._stub = RouterServiceStub(self._channel)

    def _refusal(self, failure: grpc.RpcError) -> CallError:
        error = CallError.from_rpc(failure)
        if error.reason or error.code not in BROKEN:
            return error
        # A router on port 0 comes back on another.
        if self._endpoint.announced_address and self._endpoint.locate() != self._address:
            self._connect(self._endpoint.locate())
        return CallError(Reason.UNREACHABLE, _UNREACHABLE)
