"""`omniloop demo`."""

import click

from omniloop.cli.exits import Exit


@click.command()
def demo() -> None:
    """Watch all four engines fix a bug at once. No key or network is needed.

    The engines and their tools are real, and the model is scripted. It all happens in a temporary
    folder, apart from your own sessions, logins and settings.
    """
    from omniloop.cli.demo import perform  # Too slow to import for `omniloop --help`.

    raise click.exceptions.Exit(0 if perform() else Exit.ERROR)
