"""One task on every engine at once, against the scripted model."""

from omniloop.cli.demo.performance import perform

__all__ = ["perform"]
