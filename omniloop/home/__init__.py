"""The files that omniloop keeps on disk, under `$OMNILOOP_HOME`."""

from omniloop.home.files import create_once, find_home, make_folder, read_text
from omniloop.home.tokens import checked_secret, engine_token, read_secret, router_token

__all__ = [
    "checked_secret",
    "create_once",
    "engine_token",
    "find_home",
    "make_folder",
    "read_secret",
    "read_text",
    "router_token",
]
