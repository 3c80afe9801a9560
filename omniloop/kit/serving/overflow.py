"""Keeps the outbox within its limit when the router is away or slow."""

from omniloop.failures import Code
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.serving.held import HeldSessions

# A full outbox spares sessions with a small share of it, until it is this many times over.
_HARD_FACTOR = 2
_SMALL_SHARE = 1 / 8


def abandon_largest_producer(outbox: Outbox, held: HeldSessions, limit: int) -> None:
    """Fails the open session that has put the most into an outbox that is over its limit."""
    sizes = outbox.size_by_producer
    producing = [session for session in held if session.is_open]
    largest = max(producing, key=lambda session: sizes[session.id], default=None)
    if largest and (sizes[largest.id] > limit * _SMALL_SHARE or outbox.size > limit * _HARD_FACTOR):
        message = "The engine's outbox is full: the router is away, or cannot keep up."
        largest.abandon(Code.LIMIT_EXCEEDED, message)
