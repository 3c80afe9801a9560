"""The `omniloop-router` command."""

from contextlib import AsyncExitStack
from functools import partial

import structlog
import uvloop
from msgspec.structs import replace

from omniloop.config.live import LiveConfig
from omniloop.home import router_token
from omniloop.home.discovery import ROUTER, announced
from omniloop.service.command import Launch, run_service
from omniloop.service.guard import Guard
from omniloop.service.server import serving
from omniloop.service.tasks import Tasks
from omniloop.v1 import router_pb2
from omniloop.v1.router_pb2_grpc import add_RouterServiceServicer_to_server
from router_service.calls import Servicer
from router_service.core import Core
from router_service.engines.fleet import Fleet
from router_service.store import Store
from router_service.upkeep import Upkeep

_SERVICE = router_pb2.DESCRIPTOR.services_by_name["RouterService"].full_name

log = structlog.get_logger()


def main() -> None:
    """Serves until SIGTERM or Ctrl-C. There is nothing to drain: turns outlive the router."""
    run_service("router", "Serves omniloop's API to hosts.", run, uvloop.new_event_loop)


async def run(launch: Launch) -> None:
    """The router's whole life."""
    config = LiveConfig(launch.home)
    listening = replace(config.get().router, listen=launch.listen or config.get().router.listen)
    guard = Guard(router_token(launch.home, create=True), "`omniloop token` prints the router's.")
    async with AsyncExitStack() as stack:
        core = Core(
            config, await stack.enter_async_context(Store.open(launch.home / "omniloop.db"))
        )
        fleet, tasks = Fleet(core), Tasks()
        stack.push_async_callback(fleet.close)
        stack.push_async_callback(tasks.cancel)
        add = partial(add_RouterServiceServicer_to_server, Servicer(core, fleet))
        server = await stack.enter_async_context(serving(_SERVICE, add, guard, listening))
        tasks.spawn(Upkeep(core, fleet).run())
        stack.enter_context(announced(launch.home, ROUTER, server.local_address))
        log.info("serving", address=server.address)
        await launch.stop.wait()
    log.info("stopped")


if __name__ == "__main__":
    main()
