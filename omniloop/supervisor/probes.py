"""What the supervisor asks of the services that it has started."""

from contextlib import suppress
from pathlib import Path

import grpc

from omniloop import v1
from omniloop.client import AsyncClient, CallError
from omniloop.config import EngineConfig
from omniloop.errors import OmniloopError
from omniloop.failures import describe_problem
from omniloop.home import engine_token, read_secret
from omniloop.service.channels import CLIENT_OPTIONS, client_credentials
from omniloop.v1.engine_pb2_grpc import EngineServiceStub
from omniloop.vocabulary import PROTOCOL_VERSION, protocol_mismatch

_DESCRIBE_SECONDS = 60


async def require_usable(home: Path, config: EngineConfig, address: str) -> v1.EngineDescription:
    """What the engine at `address` says of itself. It is an error if it could run no session."""
    token = read_secret(config.token_file) if config.token_file else engine_token(home)
    if config.tls:
        channel = grpc.aio.secure_channel(address, client_credentials(config.tls), CLIENT_OPTIONS)
    else:
        channel = grpc.aio.insecure_channel(address, CLIENT_OPTIONS)
    async with channel:
        try:
            described = await EngineServiceStub(channel).Describe(
                v1.DescribeRequest(),
                metadata=(("authorization", f"Bearer {token}"),),
                timeout=_DESCRIBE_SECONDS,
            )
        except grpc.RpcError as error:
            raise CallError.from_rpc(error) from None
    if described.protocol_version != PROTOCOL_VERSION:
        raise OmniloopError(protocol_mismatch(PROTOCOL_VERSION, described.protocol_version))
    if described.description.HasField("problem"):
        raise OmniloopError(describe_problem(described.description.problem))
    return described.description


async def introduce(home: Path, router: str) -> None:
    """Has the router reach the engines that have just started, as it does before it lists them.

    One that will not let us in, for want of a host's certificate, finds them a moment later.
    """
    with suppress(OmniloopError):
        async with AsyncClient(router, home=home, reconnect_seconds=0) as client:
            await client.list_engines()
