"""Defines `omniloop acp`."""

import asyncio
from collections.abc import Sequence
from typing import Any

import click

from omniloop.cli import options
from omniloop.cli.profiles import refuse_unused_keys
from omniloop.cli.router import connect
from omniloop.client import AsyncClient


@click.command()
@options.editor_options
@click.option(
    "--editor-mcp",
    "editor_servers",
    metavar="NAME",
    multiple=True,
    help="Run this MCP server of the editor's, or `all`, outside the sandbox. Repeatable.",
)
def acp(editor_servers: Sequence[str], **chosen: Any) -> None:
    """Serve an editor as an ACP agent, on stdin and stdout.

    The options are where each new session starts from. By default it is read-only, and asks before
    it does more. If nothing runs on the home, this starts `omniloop up` in the background, so that
    turns outlive the editor.
    """
    from omniloop.acp.agent import serve  # Too slow to import for `omniloop --help`.
    from omniloop.acp.thread import Setup

    refuse_unused_keys()
    wanted = options.SessionOptions(**chosen)
    defaults = {"engine": wanted.engine, **wanted.changes()}

    async def run(setup: Setup) -> None:
        async with AsyncClient() as client:
            await serve(client, setup)

    with connect(every_engine=True, is_quiet=True, is_lasting=True) as router:
        servers = [name.strip() for name in editor_servers]
        asyncio.run(run(Setup(defaults, servers, router.try_to_start, router.lasting_problem())))
