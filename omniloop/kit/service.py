"""Runs an engine as a service."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import structlog
from msgspec.structs import replace

from omniloop.config import config_path, load_config
from omniloop.errors import OmniloopError
from omniloop.home import engine_token, read_secret
from omniloop.home.discovery import announced
from omniloop.kit.driver import Engine
from omniloop.kit.events.tracing import watch_outbox
from omniloop.kit.process import subreaper
from omniloop.kit.serving.pool import Pool
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.serving.servicer import Servicer
from omniloop.service.command import Launch, run_service
from omniloop.service.guard import Guard
from omniloop.service.server import serving
from omniloop.v1 import engine_pb2
from omniloop.v1.engine_pb2_grpc import add_EngineServiceServicer_to_server

_SERVICE = engine_pb2.DESCRIPTOR.services_by_name["EngineService"].full_name
_TOKEN_HINT = "The router and the engine need the same engine token."

log = structlog.get_logger()


def serve(engine_class: type[Engine]) -> None:
    """Is the whole `main` of an engine's command. SIGTERM drains it, and a second one hurries."""
    serve_as(engine_class.id, engine_class.display_name, engine_class)


def serve_as(engine_id: str, display_name: str, make_engine: Callable[[Path], Engine]) -> None:
    """Is like `serve`, for an engine that gets its id and its capabilities when it is made."""
    summary = f"Serves {display_name} to an omniloop router."
    run_service(engine_id, summary, partial(_run, engine_id, make_engine))


async def _run(engine_id: str, make_engine: Callable[[Path], Engine], launch: Launch) -> None:
    subreaper.adopt_orphans()
    whole_config = load_config(launch.home)
    config = whole_config.engine(engine_id)
    config = replace(config, listen=launch.listen or config.listen)
    if config.token_file:
        token = read_secret(config.token_file)
    else:
        token = engine_token(launch.home, create=True)
    secrets = [launch.home, launch.home / "engine-token", config_path(launch.home)]
    secrets += whole_config.secret_files()
    workspaces = config.workspaces_folder or launch.home / "workspaces"
    runtime = Runtime(make_engine, launch.home / "engines" / engine_id, config, secrets, workspaces)
    if runtime.engine.id != engine_id:
        raise OmniloopError(f"The engine's id is {runtime.engine.id!r}, and not {engine_id!r}.")
    runtime.redactor.learn(token)
    watch_outbox(engine_id, runtime.outbox)
    await runtime.start()
    pool = Pool(runtime)
    add = partial(add_EngineServiceServicer_to_server, Servicer(runtime, pool))
    async with serving(_SERVICE, add, Guard(token, _TOKEN_HINT), config) as server:
        description = await runtime.describe()
        if description.HasField("problem"):
            problem = description.problem
            log.warning("engine_unusable", problem=problem.message, fix=problem.fix)
        with announced(launch.home, engine_id, server.local_address):
            log.info("serving", address=server.address, home=runtime.home_id, epoch=runtime.epoch)
            await pool.run(launch.stop)
            log.info("draining", sessions=len(pool.sessions))
            await server.set_ready(False)
            await pool.drain(launch.hurry)
    log.info("stopped")
