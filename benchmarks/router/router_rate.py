"""Events that the router commits and delivers each second, beside a bare forwarder."""

import subprocess
import sys
import time
from contextlib import closing, contextmanager
from statistics import median

import grpc

from benchmarks.measure import BASELINE, Result, alternating, require
from benchmarks.router import baseline, synthetic
from omniloop import v1
from omniloop.home.discovery import announcements
from omniloop.v1.router_pb2_grpc import RouterServiceStub


@contextmanager
def bare_router(bench):
    with closing(bench.system([], synthetic.CONFIG)) as system:
        system.start(synthetic.ENGINE)
        (engine,) = announcements(system.home)
        command = [sys.executable, "-P", baseline.__file__, engine.address, system.root / "bare.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                with grpc.insecure_channel(process.stdout.readline().strip()) as channel:
                    yield RouterServiceStub(channel)
            finally:
                process.kill()


@contextmanager
def contenders(bench):
    """Gives a stub for the router and one for the baseline, and a session that both take."""
    with (
        bench.system([synthetic.ENGINE], synthetic.CONFIG) as system,
        system.client() as client,
        bare_router(bench) as bare,
    ):
        session_id = client.create_session(engine=synthetic.ENGINE, cwd="/").id
        yield {"omniloop": client.stub, BASELINE: bare}, session_id


def events_per_second(stub, session_id, count, text):
    request = v1.PromptRequest(session_id=session_id, content=[{"text": str(count)}])
    started = time.perf_counter()
    responses = list(stub.Prompt(request))
    seconds = time.perf_counter() - started
    events = [event for response in responses for event in response.events]
    require("".join(event.chunk.text_delta for event in events) == text, "text was lost")
    return len(events) / seconds


def run(bench):
    count = bench.size(50_000, 100)
    text = "".join(synthetic.words(count))
    with contenders(bench) as (stubs, session_id):
        rates = {name: [] for name in stubs}
        for stub in stubs.values():  # Each engine makes its text once.
            events_per_second(stub, session_id, count, text)
        for name in alternating(stubs, bench.size(5, 1)):
            bench.settle()
            rates[name].append(events_per_second(stubs[name], session_id, count, text))
    medians = {name: median(values) for name, values in rates.items()}
    yield Result(
        "Router alone",
        medians["omniloop"],
        "events/s",
        at_least=40_000,
        enough=0.75 * medians[BASELINE],
        compared=medians,
        compared_unit="events/s",
    )
