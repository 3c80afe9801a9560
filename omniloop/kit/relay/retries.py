"""Decides whether a failed model call is tried again, and when. It is pure."""

from dataclasses import dataclass

from omniloop import v1
from omniloop.failures import is_retryable
from omniloop.kit.relay.errors import ProviderError

FIRST_DELAY_SECONDS = 0.5
LONGEST_DELAY_SECONDS = 30
LONGEST_WAIT_SECONDS = 120
"""If a provider asks for a longer wait, the turn fails, and its host decides what to do."""

_JITTER = 0.25


@dataclass(frozen=True)
class Retry:
    """The next try of a call."""

    number: int
    limit: int
    seconds: float


def next_retry(
    route: v1.Route, error: ProviderError, retries_so_far: int, now: float, chance: float
) -> Retry | None:
    """Returns the next try, or None to give up.

    `chance` is random, from 0 to 1. It keeps sessions that failed together from retrying together.
    """
    limit = max(route.max_retries, route.max_busy_retries) if error.is_busy else route.max_retries
    asked = (error.reset_at or now) - now
    if not is_retryable(error.code) or retries_so_far >= limit or asked > LONGEST_WAIT_SECONDS:
        return None
    delay = min(FIRST_DELAY_SECONDS * 2**retries_so_far, LONGEST_DELAY_SECONDS)
    return Retry(retries_so_far + 1, limit, max(asked, delay * (1 + _JITTER * chance)))
