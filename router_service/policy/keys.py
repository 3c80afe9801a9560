"""Reads the keys that the config refers to: afresh each time, so that they can be rotated."""

import os

from omniloop.config import KeyReference
from omniloop.config.key_files import read_named_key
from omniloop.errors import OmniloopError
from omniloop.home import checked_secret, read_secret


def read_key(reference: KeyReference) -> str | None:
    """The key, or None if the table names none."""
    if reference.api_key_file and reference.api_key_name:
        return read_named_key(reference.api_key_file, reference.api_key_name)
    if reference.api_key_file:
        return read_secret(reference.api_key_file)
    if not reference.api_key_env:
        return None
    return checked_secret(read_variable(reference.api_key_env), f"${reference.api_key_env}")


def read_variable(name: str) -> str:
    """One of the router's variables, which must be set."""
    if name not in os.environ:
        raise OmniloopError(f"${name} is not set in the router's environment.")
    return os.environ[name]
