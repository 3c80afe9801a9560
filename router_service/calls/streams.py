"""Joins streams of responses into one, and fills its silences with heartbeats."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TypeVar

T = TypeVar("T")


def with_heartbeats(stream: AsyncGenerator[T], seconds: float, beat: T) -> AsyncGenerator[T]:
    """Returns the stream itself if `seconds` is 0."""
    return merged([stream], seconds, beat) if seconds else stream


async def merged(streams: list[AsyncGenerator[T]], seconds: float, beat: T) -> AsyncGenerator[T]:
    """Yields each item as it comes, until all the streams end. It reads none of them ahead."""
    reading = {asyncio.create_task(_next(stream)): stream for stream in streams}
    try:
        while reading:
            done, _ = await asyncio.wait(
                reading, timeout=seconds or None, return_when=asyncio.FIRST_COMPLETED
            )
            if not done:
                yield beat
            for task in done:
                if (item := task.result()) is not None:
                    yield item
                    reading[asyncio.create_task(_next(reading[task]))] = reading[task]
                del reading[task]
    finally:
        for task in reading:
            task.cancel()
        await asyncio.gather(*reading, return_exceptions=True)
        for stream in streams:
            await stream.aclose()


async def _next(stream: AsyncGenerator[T]) -> T | None:
    return await anext(stream, None)
