"""The part of a warm first token that is spent between the host and the engine service."""

import time
from statistics import median

from benchmarks.measure import Result, require
from benchmarks.model import asking_for

_PAUSE_SECONDS = 0.03


def run(bench):
    with bench.system(bench.engines) as system, system.client() as client:
        for engine in bench.engines:
            model = system.model_for(engine)
            session_id = client.create_session(
                engine=engine, cwd=bench.new_folder(), model=model
            ).id
            for _ in range(bench.size(5, 1)):
                _both_ways(client, session_id)
            bench.settle()
            samples = [_both_ways(client, session_id) for _ in range(bench.size(31, 1))]
            client.delete_session(session_id)
            way_in, way_out = map(median, zip(*samples, strict=True))
            yield Result(
                "Host to engine service and back",
                way_in + way_out,
                "ms",
                subject=engine,
                compared={"prompt in": way_in, "first text out": way_out},
                compared_unit="ms",
            )


def _both_ways(client, session_id):
    """Returns the milliseconds in and out. The engine service stamps events by our own clock."""
    time.sleep(_PAUSE_SECONDS)
    way_in = way_out = None
    sent = time.time_ns()
    for event in client.prompt(session_id, asking_for(5)):
        if event.HasField("turn_started"):
            way_in = event.time.ToNanoseconds() - sent
        elif event.chunk.text_delta and way_out is None:
            way_out = time.time_ns() - event.time.ToNanoseconds()
    require(way_in and way_out, "A turn gave no text.")
    return way_in / 1e6, way_out / 1e6
