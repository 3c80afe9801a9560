"""Defines the `omniloop` command. See docs/cli.md."""

from omniloop.service.interrupts import exit_on_interrupt

__all__ = ["main"]


def main() -> None:
    """Runs the command that this process was started with, and exits with its status."""
    exit_on_interrupt()  # Before the slow imports.
    from omniloop.cli.entry import run_process

    run_process()
