"""Reads tokens and keys, and makes the two tokens of a new state folder."""

import os
import re
import secrets
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home.files import create_once, read_text

_TOKEN = re.compile(r"[!-~]+")


def router_token(home: Path, *, create: bool = False) -> str:
    """The token that hosts give the router: `$OMNILOOP_TOKEN`, or the one in the home."""
    return _token("OMNILOOP_TOKEN", home / "token", create)


def engine_token(home: Path, *, create: bool = False) -> str:
    """The token that the router gives engines: `$OMNILOOP_ENGINE_TOKEN`, or the one in the home."""
    return _token("OMNILOOP_ENGINE_TOKEN", home / "engine-token", create)


def read_secret(path: Path) -> str:
    """The key or token in a file, without the white space around it."""
    return checked_secret(read_text(path), str(path))


def checked_secret(text: str, source: str) -> str:
    """A key or token that is fit for a header. The error names its source, never its value."""
    if not text.strip():
        raise OmniloopError(f"{source} is empty.")
    if not _TOKEN.fullmatch(text.strip()):
        raise OmniloopError(f"{source} must hold one word of printable ASCII.")
    return text.strip()


def _token(variable: str, path: Path, create: bool) -> str:
    if value := os.environ.get(variable):
        return checked_secret(value, f"${variable}")
    if create:
        create_once(path, secrets.token_urlsafe(32))
    return read_secret(path)
