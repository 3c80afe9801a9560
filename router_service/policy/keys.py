"""Reads the keys that the config refers to. It reads afresh each time, so keys can be rotated."""

import os
import re

from omniloop.config import KeyReference
from omniloop.config.key_files import read_named_key
from omniloop.errors import OmniloopError
from omniloop.home import checked_secret, read_secret
from router_service.policy.lent_routes import LentRoute

# No provider's key looks like these, and a provider would only answer that the key is wrong.
_MISTAKES = {
    re.compile(r"^[{\[]"): "holds JSON, and not the key alone",
    re.compile(r"^\$(\{\w+\}|[A-Z][A-Z0-9_]*)$"): "names a variable. Give that name as api_key_env",
    re.compile(r"""^["'`]|["'`][,;]?$"""): "has a stray quote",
}


def read_key(reference: KeyReference) -> str | None:
    """Returns the key, or None if the table names none."""
    if isinstance(reference, LentRoute):
        return reference.key or None
    path, name, variable = reference.api_key_file, reference.api_key_name, reference.api_key_env
    if path and name:
        key, source = read_named_key(path, name), f"{name} in {path}"
    elif path:
        key, source = read_secret(path), str(path)
    elif variable:
        source = f"${variable}"
        key = checked_secret(read_variable(variable), source)
    else:
        return None
    for pattern, mistake in _MISTAKES.items():
        if pattern.search(key):
            raise OmniloopError(f"{source} {mistake}.")
    return key


def read_variable(name: str) -> str:
    """Returns one of the router's variables, which must be set."""
    if name not in os.environ:
        raise OmniloopError(f"${name} is not set in the router's environment.")
    return os.environ[name]
