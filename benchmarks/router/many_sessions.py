"""Delay and memory with 100 and 1,000 watched sessions at 50 deltas a second each."""

import asyncio
import time
from statistics import quantiles

from benchmarks.measure import Result, require, resident_mb
from benchmarks.router import synthetic
from omniloop import v1

_PER_SECOND = 50


async def watch_turn(stub, session_id, count):
    """Returns each response of a turn, with the time of its arrival."""
    request = v1.PromptRequest(
        session_id=session_id, content=[{"text": f"{count} {1 / _PER_SECOND}"}]
    )
    return [(time.monotonic(), response) async for response in stub.Prompt(request)]


def delays_of(arrivals, count):
    events = [(at, event) for at, response in arrivals for event in response.events]
    require([event.seq for _, event in events] == list(range(1, count + 7)), "events were lost")
    return [at - float(event.chunk.text_delta) for at, event in events if event.chunk.text_delta]


async def load(system, sessions, seconds):
    count = int(seconds * _PER_SECOND)
    async with system.async_client() as client:
        made = [
            await client.create_session(engine=synthetic.ENGINE, cwd="/") for _ in range(sessions)
        ]
        turns = asyncio.gather(*(watch_turn(client.stub, session.id, count) for session in made))
        memory = []
        while not turns.done():
            memory.append(resident_mb(system.pid("router")))
            await asyncio.wait([turns], timeout=0.2)
        delays = [delay for arrivals in turns.result() for delay in delays_of(arrivals, count)]
    percentiles = quantiles(delays, n=100)
    return {"median": 1000 * percentiles[49], "p99": 1000 * percentiles[98]}, max(memory)


def run(bench):
    with bench.system([synthetic.ENGINE], synthetic.CONFIG) as system:
        bench.settle()
        yield Result("Router's memory", resident_mb(system.pid("router")), "MB", 80, subject="idle")
        for sessions, delay_limit, memory_limit in ((100, 100, 200), (1000, None, None)):
            bench.settle()
            delays, memory = asyncio.run(load(system, bench.size(sessions, 2), bench.size(10, 0.1)))
            subject = f"{sessions:,} sessions"
            yield Result(
                "Delay at 50 deltas/s each, p99",
                delays["p99"],
                "ms",
                at_most=delay_limit,
                subject=subject,
                compared=delays,
                compared_unit="ms",
            )
            yield Result("Router's memory", memory, "MB", at_most=memory_limit, subject=subject)
