"""Defines `omniloop mcp`."""

import asyncio
from collections.abc import Sequence
from typing import Any

import click

from omniloop.cli import options
from omniloop.cli.router import connect
from omniloop.client import AsyncClient
from omniloop.vocabulary import Sandbox

_COUNT = click.IntRange(1, 10_000)
_DEFAULT_SECONDS = 1800


@click.command()
@click.option(
    "-e", "--engine", "engines", metavar="ID", multiple=True, help="Allow only these. Repeatable."
)
@click.option(
    "-m",
    "--model",
    "models",
    metavar="ROUTE/MODEL",
    multiple=True,
    help="Allow only these. Repeatable.",
)
@options.limit_options
@click.option("--max-sessions", type=_COUNT, default=10, metavar="N", help="Default: 10.")
@click.option("--max-turns", type=_COUNT, default=50, metavar="N", help="In all. Default: 50.")
@options.max_seconds_option
@options.max_cost_option
def mcp(
    engines: Sequence[str],
    models: Sequence[str],
    max_sessions: int,
    max_turns: int,
    max_seconds: float | None,
    max_cost: float | None,
    **chosen: Any,
) -> None:
    """Let an agent ask other engines, as its MCP server.

    The options are the most that a session can get. By default it starts in this folder and cannot
    write, and each turn has half an hour. It never asks, and cannot start sessions itself.
    """
    from omniloop.mcp_server.grant import Grant
    from omniloop.mcp_server.tools import serve  # Too slow to import for `omniloop --help`.

    wanted = options.SessionOptions(**chosen)
    grant = Grant(
        cwd=options.folder_named(wanted.cwd),
        sandbox=Sandbox(wanted.sandbox or Sandbox.READ_ONLY),
        engines=[engine.strip() for engine in engines],
        models=[model.strip() for model in models],
        limits=wanted.changes(),
        budget={"max_seconds": max_seconds or _DEFAULT_SECONDS, "max_cost": max_cost},
        max_sessions=max_sessions,
        max_turns=max_turns,
    )

    async def run() -> None:
        async with AsyncClient() as client:
            await serve(client, grant, router.try_to_start)

    with connect(*engines, every_engine=not engines, is_quiet=True) as router:
        asyncio.run(run())
