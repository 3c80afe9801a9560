"""Ids for sessions, turns, messages and the rest."""

import secrets


def new_id() -> str:
    """96 random bits, as hex: safe in a path, a URL and a shell."""
    return secrets.token_hex(12)
