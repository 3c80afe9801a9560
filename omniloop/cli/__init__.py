"""The `omniloop` command. See docs/cli.md."""

from omniloop.cli.entry import main

__all__ = ["main"]
