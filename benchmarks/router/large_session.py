"""How long another session waits while one of 100 turns of 1.8 MB is forked or deleted."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from benchmarks.measure import Result, require, resident_mb
from benchmarks.router.disk import stored_bytes
from tests.systems import fake_config

_FLAT_MB = 30


def run(bench):
    with bench.system(["fake"], fake_config()) as system, system.client() as client:
        large, other = (client.create_session(engine="fake", cwd=bench.folder).id for _ in range(2))
        for _ in range(bench.size(100, 2)):
            turn = client.prompt(large, f"large {bench.size(1_800_000, 1000)}").result()
            require(turn.completed, "A large turn did not complete.")
        stored_bytes(system)
        bench.settle()
        for subject, action in (("fork", client.fork_session), ("delete", client.delete_session)):
            times, memory = [time.perf_counter()], [resident_mb(system.pid("router"))]
            with ThreadPoolExecutor(1) as pool:
                working = pool.submit(action, large)
                while len(times) == 1 or not working.done():
                    require(client.prompt(other, "say Hi").result().text == "Hi", "A turn failed.")
                    times.append(time.perf_counter())
                    memory.append(resident_mb(system.pid("router")))
                working.result()
            yield Result(
                "Another session's slowest turn, beside 180 MB",
                1000 * max(after - before for before, after in pairwise(times)),
                "ms",
                at_most=100,
                subject=subject,
                note=f"the {subject} took {times[-1] - times[0]:.1f} s",
            )
            name = "Router's memory growth, beside 180 MB"
            yield Result(name, max(memory) - memory[0], "MB", at_most=_FLAT_MB, subject=subject)
