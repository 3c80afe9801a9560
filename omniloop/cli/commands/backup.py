"""Defines `omniloop backup`."""

import click

from omniloop.cli.options import folder_named
from omniloop.cli.printable import one_line
from omniloop.cli.screen import Screen
from omniloop.errors import OmniloopError
from omniloop.home.files import local_home


@click.command()
@click.argument("folder")
def backup(folder: str) -> None:
    """Copy the home to a new folder, also while omniloop runs.

    The copy is a home of its own, with the tokens and the keys. To restore it, name it in
    $OMNILOOP_HOME.
    """
    from omniloop.home.backup import back_up

    if (home := local_home()) is None:
        raise OmniloopError("Run this on the router's machine, without $OMNILOOP_ADDRESS.")
    with Screen() as screen:
        screen.activity("Copying")
        count = back_up(home, target := folder_named(folder))
        screen.activity("")
        screen.out(one_line(f"Copied {count:,} files to {target}."))
