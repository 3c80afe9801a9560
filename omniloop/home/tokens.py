"""Reads tokens and keys, and makes the two tokens of a new state folder."""

import os
import re
import secrets
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.home.files import create_once, read_text

_ONE_WORD = re.compile(r"[!-~]+")
_TRAILING_COMMENT = re.compile(r"(^|\s)#\s.*|\s#.*")
# A secret may hold "=" and ":" itself, as base64 does at its end. So what comes before them counts
# as a name only if it looks like one.
_NAME = re.compile(
    r"""(?: export \s+ \w+ | [A-Z_][A-Z0-9_]* | (?i: \w* (?:key|token|secret) )) \s* = \s* (?=[^=])
      | (?: export \s+ \w+ | [A-Z0-9]+ (?:_[A-Z0-9]+)+ ) \s* = $
      | [\w-]+ : \s+""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_SCHEME = re.compile(r"bearer(\s+|$)", re.IGNORECASE)


def router_token(home: Path, *, create: bool = False) -> str:
    """Returns the token that hosts give the router: `$OMNILOOP_TOKEN`, or the home's."""
    return _token("OMNILOOP_TOKEN", home / "token", create)


def engine_token(home: Path, *, create: bool = False) -> str:
    """Returns the token that the router gives engines: `$OMNILOOP_ENGINE_TOKEN`, or the home's."""
    return _token("OMNILOOP_ENGINE_TOKEN", home / "engine-token", create)


def read_secret(path: Path) -> str:
    """Returns the key or token in a file."""
    return checked_secret(read_text(path), str(path))


def checked_secret(text: str, source: str) -> str:
    """Returns the key or token in a text, fit for a header. An error never quotes the text.

    The text may be `KEY`, `"KEY"`, `NAME=KEY`, `export NAME=KEY`, `name: KEY` or `Bearer KEY`, with
    comments and white space around it.
    """
    lines = (_TRAILING_COMMENT.sub("", line.strip()) for line in text.lstrip("\ufeff").splitlines())
    filled = [line.strip() for line in lines if line]
    if len(filled) > 1:
        raise OmniloopError(f"{source} has {len(filled)} lines, but must hold one key or token.")
    secret = _without(_NAME, "".join(filled))
    if quoted := _QUOTED.fullmatch(secret):
        secret = quoted[2].strip()
    secret = _without(_SCHEME, secret)
    if not secret:
        raise OmniloopError(f"{source} is empty.")
    if not _ONE_WORD.fullmatch(secret):
        raise OmniloopError(f"{source} must hold one word of printable ASCII.")
    return secret


def _without(prefix: re.Pattern[str], text: str) -> str:
    found = prefix.match(text)
    return text[found.end() :] if found else text


def _token(variable: str, path: Path, create: bool) -> str:
    if value := os.environ.get(variable):
        return checked_secret(value, f"${variable}")
    if create:
        create_once(path, secrets.token_urlsafe(32))
    return read_secret(path)
