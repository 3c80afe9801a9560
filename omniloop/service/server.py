"""Runs a gRPC server with the token check, health checks and reflection that each service has."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from omniloop.config import EngineConfig, RouterConfig
from omniloop.errors import OmniloopError
from omniloop.service.channels import SERVER_OPTIONS, server_credentials
from omniloop.service.guard import Guard
from omniloop.service.port_marks import PortMark
from omniloop.service.ports import require_address

LIVENESS = "liveness"
"""The health check of this name stays SERVING while a service drains."""

_UNWIND_SECONDS = 1


@dataclass
class Serving:
    """Describes a server that is taking calls."""

    address: str
    """The server listens here. The port is the real one, also if the config said 0."""
    _service: str
    _health: health.aio.HealthServicer

    @property
    def local_address(self) -> str:
        """Gives the address at which a process on this machine reaches the server."""
        host, _, port = self.address.rpartition(":")
        return f"{'127.0.0.1' if host in ('0.0.0.0', '[::]') else host}:{port}"

    async def set_ready(self, ready: bool) -> None:
        """Tells health checks whether to send work here."""
        statuses = health_pb2.HealthCheckResponse
        for name in ("", self._service):
            await self._health.set(name, statuses.SERVING if ready else statuses.NOT_SERVING)


@asynccontextmanager
async def serving(
    service: str,
    add_servicer: Callable[[grpc.aio.Server], None],
    guard: Guard,
    config: RouterConfig | EngineConfig,
) -> AsyncIterator[Serving]:
    """Serves for as long as the block runs. `service` is the full name in the protos."""
    server = grpc.aio.server(interceptors=[guard], options=SERVER_OPTIONS)
    add_servicer(server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([service, health.SERVICE_NAME], server)
    port = _bind(server, config)
    running = Serving(f"{config.listen.rpartition(':')[0]}:{port}", service, checks)
    await checks.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
    await running.set_ready(True)
    mark = PortMark(port)
    await server.start()
    try:
        yield running
    finally:
        await server.stop(grace=None)
        mark.close()
        # gRPC prints a traceback for each call that is still unwinding when the loop closes.
        if calls := [task for task in asyncio.all_tasks() if _is_call(task)]:
            await asyncio.wait(calls, timeout=_UNWIND_SECONDS)


def _is_call(task: asyncio.Task[object]) -> bool:
    return getattr(task.get_coro(), "__name__", "") == "_schedule_rpc_coro"


def _bind(server: grpc.aio.Server, config: RouterConfig | EngineConfig) -> int:
    address = config.listen
    require_address(config)  # gRPC would not say why its bind failed.
    try:
        if config.tls:
            return server.add_secure_port(address, server_credentials(config.tls))
        return server.add_insecure_port(address)
    except RuntimeError as error:
        advice = " Check that the TLS key and certificate belong together." if config.tls else ""
        raise OmniloopError(f"Cannot listen on {address}.{advice}") from error
