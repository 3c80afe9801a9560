"""The real engines against the scripted model, in the terminal or in the console."""

from omniloop.cli.demo.performance import perform
from omniloop.cli.demo.playground import play

__all__ = ["perform", "play"]
