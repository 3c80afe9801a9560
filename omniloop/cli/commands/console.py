"""Defines `omniloop console`."""

from pathlib import Path

import click

from omniloop.cli.router import connect
from omniloop.client import AsyncClient
from omniloop.supervisor.locks import Lock


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help="Default: 7421, or a free one if that is taken."
)
def console(port: int | None) -> None:
    """Serve a web page for working with the engines, on loopback.

    Open the link that it prints. New sessions start in the current folder.
    """
    from omniloop.cli.web import serve_console  # Too slow to import for `omniloop --help`.
    from omniloop.console import listen

    with listen(port) as listener, connect(every_engine=True) as router:
        router.all_engines()
        owns_router = router.home is not None and Lock.ON_DEMAND.is_held(router.home)
        serve_console(router.screen, listener, AsyncClient, Path.cwd(), owns_router=owns_router)
