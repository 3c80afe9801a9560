"""What the supervisor asks of the services that it has started."""

import asyncio
import time
from pathlib import Path

import grpc

from omniloop import v1
from omniloop.channels import CLIENT_OPTIONS, client_credentials
from omniloop.client import AsyncClient, CallError
from omniloop.config import EngineConfig
from omniloop.errors import OmniloopError
from omniloop.home import engine_token, read_secret
from omniloop.v1.engine_pb2_grpc import EngineServiceStub
from omniloop.vocabulary import PROTOCOL_VERSION, protocol_mismatch

_DESCRIBE_SECONDS = 60
_REACH_SECONDS = 10
_BLIND_SECONDS = 2
_POLL_SECONDS = 0.025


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
        problem = described.description.problem
        raise OmniloopError(problem.message + (f" Run: {problem.fix}" if problem.fix else ""))
    return described.description


async def wait_until_reached(home: Path, router: str, engine_id: str, address: str = "") -> None:
    """Gives the router time to reach an engine: at `address`, or with none, anywhere."""
    deadline = time.monotonic() + _REACH_SECONDS
    try:
        async with AsyncClient(router, home=home, reconnect_seconds=0) as client:
            while time.monotonic() < deadline:
                engines = [e for e in await client.list_engines() if e.id == engine_id]
                instances = [i for engine in engines for i in engine.instances if i.connected]
                if any(address in ("", instance.address) for instance in instances):
                    return
                await asyncio.sleep(_POLL_SECONDS)
    except OmniloopError:  # The router may demand a certificate that only hosts have.
        await asyncio.sleep(_BLIND_SECONDS)
