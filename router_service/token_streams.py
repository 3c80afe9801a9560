"""Ends each stream when the token that opened it is revoked or expires."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import TypeVar

from omniloop import v1
from omniloop.service.status import CallError, Reason
from router_service.store import Store

T = TypeVar("T")


def seconds_left(token: v1.Token) -> float | None:
    """Returns how long a token still holds, which is 0 once it has expired, or None for ever."""
    if not token.HasField("expire_time"):
        return None
    return max(token.expire_time.ToNanoseconds() / 1e9 - time.time(), 0)


class TokenStreams:
    """Knows the streams that wait for their next response, and the names of their tokens."""

    def __init__(self, store: Store) -> None:
        self._tokens = store.committed.tokens
        self._waits: dict[asyncio.Timeout, str] = {}

    def end(self, name: str) -> None:
        """Wakes a revoked token's streams. Those that are not waiting find out by themselves."""
        for wait, owner in self._waits.items():
            if owner == name and not wait.expired():
                wait.reschedule(0)

    async def while_valid(self, secret: bytes, responses: AsyncGenerator[T]) -> AsyncIterator[T]:
        """Yields the responses, and raises once the token no longer holds."""
        async with aclosing(responses):
            while (token := self._tokens.with_secret(secret)) and seconds_left(token) != 0:
                wait = asyncio.timeout(seconds_left(token))
                try:
                    async with wait:
                        self._waits[wait] = token.name
                        response = await anext(responses, None)
                except TimeoutError:
                    if not wait.expired():
                        raise
                    break
                finally:
                    del self._waits[wait]
                if response is None:
                    return
                yield response
        raise CallError(Reason.BAD_TOKEN, "The token has been revoked, or has expired.")
