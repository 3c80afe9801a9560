"""The web console: a host built on the public client alone. See docs/console.md."""

from omniloop.console.server import DEFAULT_PORT, listen, serving

__all__ = ["DEFAULT_PORT", "listen", "serving"]
