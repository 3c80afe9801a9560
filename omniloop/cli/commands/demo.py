"""Defines `omniloop demo`."""

import click

from omniloop.cli.exits import Exit


@click.command()
@click.option("--console", is_flag=True, help="Serve the web console, and try the engines there.")
def demo(console: bool) -> None:
    """Watch all four engines fix a bug at once. No key or network is needed.

    The engines and their tools are real, and the model is scripted. It all happens in a temporary
    folder, apart from your own sessions, logins and settings.
    """
    # This is too slow to import for `omniloop --help`.
    from omniloop.cli.demo import run_in_console, run_in_terminal

    if console:
        run_in_console()
    else:
        raise click.exceptions.Exit(0 if run_in_terminal() else Exit.ERROR)
