"""Starts services that outlive the command, for a host whose turns must go on without it."""

from contextlib import suppress
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home.discovery import announcements
from omniloop.supervisor import detached
from omniloop.supervisor.locks import Lock


def start_lasting(home: Path) -> None:
    """Starts `omniloop up` in the background, unless something runs on the home."""
    if not (Lock.SERVICES.is_held(home) or announcements(home)):
        with suppress(OmniloopError):  # Then services are started on demand, or say why not.
            detached.start(home, None)
