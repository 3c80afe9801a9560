"""The errors that omniloop raises on purpose. Each message is one line, fit to show a person."""


class OmniloopError(Exception):
    """Something a person can put right. The message says what, and how."""
