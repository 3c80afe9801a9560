"""The supervisor makes these calls before it lets a new engine process replace the old one."""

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


async def describe_usable_engine(
    home: Path, config: EngineConfig, address: str
) -> v1.EngineDescription:
    """Returns what the engine at `address` says of itself, and raises if it can run no session."""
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


async def have_router_reach_engines(home: Path, router: str) -> None:
    """Asks the router to list the engines, which makes it reach those that have just started.

    A router that demands a host's certificate refuses this, and finds them a moment later.
    """
    with suppress(OmniloopError):
        async with AsyncClient(router, home=home, reconnect_seconds=0) as client:
            await client.list_engines()
