"""How a command can end."""

from enum import IntEnum


class Exit(IntEnum):
    """The exit statuses other than 0."""

    ERROR = 1
    USAGE = 2
    TURN_FAILED = 3
    TURN_CANCELLED = 4
    TURN_MAX_TOKENS = 5
    TURN_OVER_BUDGET = 6
    # As a shell reports SIGINT, SIGPIPE and SIGTERM.
    INTERRUPTED = 130
    BROKEN_PIPE = 141
    TERMINATED = 143
