"""Runs the real engines against the scripted model, in the terminal or in the console."""

from omniloop.cli.demo.in_console import run_in_console
from omniloop.cli.demo.in_terminal import run_in_terminal

__all__ = ["run_in_console", "run_in_terminal"]
