"""Serves the HTTP API to the plugin, and does for it what takes omniloop's own code.

The plugin runs this with dsh's home as its argument, and reads one line of JSON from it: a port on
loopback, and the secret that each request must bring. It ends when its stdin does.
"""

import asyncio
import hmac
import json
import secrets
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from omniloop import v1
from omniloop.client import Client
from omniloop.dsh_import.convert import convert
from omniloop.dsh_import.home import read_image
from omniloop.dsh_import.routes import redactor_for
from omniloop.errors import OmniloopError
from omniloop.gateway.api import Api
from omniloop.gateway.refusals import refusal
from omniloop.gateway.server import running
from omniloop.gateway.upstream import Upstream
from omniloop.home.files import local_home
from omniloop.limits import MIB
from omniloop.service.status import CallError, Reason
from omniloop.supervisor import requests
from omniloop.supervisor.lasting import start_lasting
from omniloop.supervisor.locks import Lock
from omniloop.supervisor.on_demand import router_running

_MAX_LOG_BYTES = 128 * MIB

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_starting = threading.Lock()


def main() -> None:
    """Starts omniloop if it is not running, and serves until the plugin has gone."""
    try:
        with ExitStack() as stack:
            if home := local_home():
                start_lasting(home)
                stack.enter_context(router_running(home, None, lambda _: None))
            client = stack.enter_context(Client())
            client.get_settings()
            asyncio.run(_serve(client, Path(sys.argv[1])))
    except OmniloopError as error:
        print(json.dumps({"problem": str(error)}))


async def _serve(client: Client, dsh_home: Path) -> None:
    secret = secrets.token_urlsafe()

    @web.middleware
    async def check_secret(request: web.Request, handler: _Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {secret}".encode()):
            return refusal(CallError(Reason.BAD_TOKEN, "This port is for dsh's plugin alone."))
        return await handler(request)

    app = web.Application(middlewares=[check_secret], client_max_size=_MAX_LOG_BYTES)
    app.router.add_post("/local/start", partial(_answer, partial(_start, client)))
    app.router.add_post("/local/import", partial(_answer, partial(_import, client, dsh_home)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with aclosing(Upstream(client.endpoint)) as upstream:
            Api(upstream, lambda _: client.endpoint.authorization).add_to(app)
            async with running(app, listener):
                print(json.dumps({"port": listener.getsockname()[1], "secret": secret}), flush=True)
                await asyncio.to_thread(sys.stdin.buffer.read)


async def _answer(job: Callable[..., object], request: web.Request) -> web.Response:
    try:
        return web.json_response(await asyncio.to_thread(job, **await request.json()))
    except CallError as error:
        return refusal(error)
    except OmniloopError as error:
        return refusal(CallError(Reason.ENGINE_UNAVAILABLE, str(error)))


def _start(client: Client, engine: str = "") -> dict[str, str]:
    """Starts omniloop again if it has stopped, and the engine if it has been installed since."""
    if (home := local_home()) is None:
        return {}
    with _starting:
        start_lasting(home)
    is_ready = not engine or any(it.id == engine and it.available for it in client.list_engines())
    if not is_ready and Lock.SERVICES.is_held(home):
        requests.send(home, "start", lambda _: None, engine)
    return {}


def _import(
    client: Client, dsh_home: Path, name: str, engine: str, cwd: str, events: list[dict[str, Any]]
) -> dict[str, str]:
    """Makes a session from a log of dsh's that no session of ours stands behind."""
    converted = convert(iter(events), partial(read_image, dsh_home), redactor_for(dsh_home))
    for data in converted.images.values():
        client.put_attachment(data)
    wanted = v1.Session(import_id=name, engine=engine, cwd=cwd, title=converted.title)
    made = client.import_session(wanted, converted.events).session
    return {"id": made.id, "lastSeq": str(made.last_seq)}


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
