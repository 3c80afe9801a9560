"""Serves the web console, whose page uses only the HTTP API. See docs/console.md."""

from omniloop.console.server import DEFAULT_PORT, listen, serving

__all__ = ["DEFAULT_PORT", "listen", "serving"]
