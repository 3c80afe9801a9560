"""Sends an answer over HTTP, with the pauses, gates, cuts and failures of its script."""

import asyncio
from collections.abc import Callable, Iterator

from aiohttp import web

from omniloop.testing.answer import Answer, Block
from omniloop.testing.reply import Cut, Fail, Gate, Obstacle
from omniloop.testing.wire.base import Wire

_WRITE_BYTES = 256 * 1024


def refusal(wire: Wire, fail: Fail) -> web.Response:
    response = wire.error(fail)
    if fail.retry_after is not None:
        response.headers["Retry-After"] = str(fail.retry_after)
    return response


async def send_whole(
    http: web.Request, wire: Wire, answer: Answer, bill: Callable[[], None]
) -> web.StreamResponse:
    for obstacle in answer.obstacles():
        if isinstance(obstacle, Cut):
            _disconnect(http)
            return web.Response()
        if isinstance(obstacle, Fail):
            return refusal(wire, obstacle)
        await obstacle.pass_through()
    bill()
    return web.json_response(wire.whole(answer))


async def send_stream(
    http: web.Request, wire: Wire, answer: Answer, bill: Callable[[], None], delay: float
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": wire.stream_type})
    await response.prepare(http)
    unsent = bytearray()
    for step in _steps(wire, answer, delay):
        if isinstance(step, bytes):
            unsent += step
            if len(unsent) < _WRITE_BYTES:
                continue
        await response.write(bytes(unsent))
        unsent.clear()
        if isinstance(step, Cut):
            _disconnect(http)
            return response
        if isinstance(step, Fail):
            await response.write_eof(wire.error_event(answer, step))
            return response
        if isinstance(step, Gate):
            await step.pass_through()
        elif not isinstance(step, bytes):
            await asyncio.sleep(step)
    bill()  # before the last write, so that whoever has read the end finds it billed
    await response.write_eof(bytes(unsent) + wire.end(answer))
    return response


def _steps(wire: Wire, answer: Answer, delay: float) -> Iterator[bytes | Obstacle | float]:
    """Yields the bytes to send, the obstacles to meet and the seconds to pause, in order."""
    yield wire.start(answer)
    for item in answer.content:
        if not isinstance(item, Block):
            yield item
            continue
        yield wire.open_block(answer, item)
        for delta in item.content:
            if not isinstance(delta, str):
                yield delta
                continue
            if delay:
                yield delay
            yield wire.delta(answer, item, delta)
        yield wire.close_block(answer, item)


def _disconnect(http: web.Request) -> None:
    if http.transport:
        http.transport.close()  # unlike abort(), this still sends what was written
