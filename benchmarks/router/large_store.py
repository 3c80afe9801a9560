"""Listing, opening, watching and starting with 10,000 sessions and 1,000,000 events stored."""

import asyncio
import time
from statistics import median

from benchmarks.measure import Result, alternating, require
from benchmarks.router import synthetic
from benchmarks.router.disk import stored_bytes
from omniloop import v1

_EVENTS_PER_SESSION = 100
_DELTAS = _EVENTS_PER_SESSION - 6
_PAGE = 20
_AT_ONCE = 50


async def fill(system, count):
    async def add_sessions(count):
        for _ in range(count):
            session = await client.create_session(engine=synthetic.ENGINE, cwd="/")
            request = v1.PromptRequest(session_id=session.id, content=[{"text": str(_DELTAS)}])
            async for _ in client.stub.Prompt(request):
                pass
            ids.append(session.id)

    ids, workers = [], min(count, _AT_ONCE)
    async with system.async_client() as client:
        await asyncio.gather(*(add_sessions(count // workers) for _ in range(workers)))
    stored_bytes(system)
    return ids


def listing(system, stub, session_id):
    page = stub.ListSessions(v1.ListSessionsRequest(page_size=_PAGE))
    require(len(page.sessions) == _PAGE, "the page is short")


def opening(system, stub, session_id):
    stub.GetSession(v1.GetSessionRequest(session_id=session_id))
    page = stub.ListMessages(v1.ListMessagesRequest(session_id=session_id))
    require(len(page.messages) == 2, "messages are missing")


def watching(system, stub, session_id):
    batches = stub.Watch(v1.WatchRequest(session_id=session_id))
    require(sum(len(b.events) for b in batches) == _EVENTS_PER_SESSION, "events are missing")


def starting(system, stub, session_id):
    system.stop("router")
    system.start("router")


def run(bench):
    with (
        bench.system([synthetic.ENGINE], synthetic.CONFIG) as large,
        bench.system([synthetic.ENGINE], synthetic.CONFIG) as small,
        large.client() as large_client,
        small.client() as small_client,
    ):
        stores = {
            "large": (
                large,
                large_client.stub,
                asyncio.run(fill(large, bench.size(10_000, _PAGE))),
            ),
            "almost empty": (small, small_client.stub, asyncio.run(fill(small, _PAGE))),
        }
        actions = {"list": listing, "open": opening, "watch": watching, "router start": starting}
        for subject, action in actions.items():
            bench.settle()
            times = {name: [] for name in stores}
            for name in alternating(stores, bench.size(5 if action is starting else 200, 1)):
                system, stub, ids = stores[name]
                session_id = ids[len(times[name]) * 7919 % len(ids)]
                started = time.perf_counter()
                action(system, stub, session_id)
                times[name].append(1000 * (time.perf_counter() - started))
            medians = {name: median(values) for name, values in times.items()}
            yield Result(
                "With 1,000,000 events stored",
                medians["large"] / medians["almost empty"],
                "x an almost empty store",
                at_most=2,
                subject=subject,
                compared=medians,
                compared_unit="ms",
            )
