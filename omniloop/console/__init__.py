"""Serves the web console, which uses only the public client. See docs/console.md."""

from omniloop.console.server import DEFAULT_PORT, listen, serving

__all__ = ["DEFAULT_PORT", "listen", "serving"]
