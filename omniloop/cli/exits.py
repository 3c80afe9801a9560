"""Lists the statuses with which a command can exit."""

from enum import IntEnum


class Exit(IntEnum):
    """A command that does not succeed exits with one of these."""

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
