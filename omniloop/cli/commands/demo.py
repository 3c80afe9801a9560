"""`omniloop demo`."""

import click

from omniloop.cli.exits import Exit


@click.command()
@click.option("--console", is_flag=True, help="Serve the web console, and try the engines there.")
def demo(console: bool) -> None:
    """Watch all four engines fix a bug at once. No key or network is needed.

    The engines and their tools are real, and the model is scripted. It all happens in a temporary
    folder, apart from your own sessions, logins and settings.
    """
    from omniloop.cli.demo import perform, play  # Too slow to import for `omniloop --help`.

    if console:
        play()
    else:
        raise click.exceptions.Exit(0 if perform() else Exit.ERROR)
