"""How often the services of `omniloop up` wake, and what that costs, while nothing is asked."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.engines.contenders import Omniloop
from benchmarks.measure import Result
from omniloop.home.discovery import ROUTER, announcements
from tests.support import eventually
from tests.systems import ENGINES

_WAKE_UPS_A_MINUTE = 60


def run(bench):
    config = "".join(f"[engines.{e}]\nenabled = false\n" for e in {*ENGINES} - {*bench.engines})
    system = bench.system([], config)
    with _up(system) as supervisor:
        services = eventually(lambda: _services(system, count=len(bench.engines) + 1))
        router = services.pop(ROUTER)
        system.address = router.address
        with system.client() as client:
            for engine in bench.engines:
                options = {"engine": engine, "cwd": bench.folder, "model": system.model_for(engine)}
                Omniloop(client, **options).timed(5, opening=True)
        pids = {"supervisor": supervisor.pid, "router": router.pid}
        pids |= {f"{engine} service": services[engine].pid for engine in bench.engines}
        bench.settle()
        seconds = bench.size(30, 1)
        before = {name: _counters(pid) for name, pid in pids.items()}
        time.sleep(seconds)
        after = {name: _counters(pid) for name, pid in pids.items()}
    for name in pids:
        loop, threads, processor = (
            (later - earlier) * 60 / seconds
            for earlier, later in zip(before[name], after[name], strict=True)
        )
        yield Result(
            "Idle, wake-ups of the event loop",
            loop,
            "a minute",
            at_most=_WAKE_UPS_A_MINUTE,
            subject=name,
            note=f"all threads {threads:,.0f}, with {processor * 1000:,.0f} ms of processor time",
        )


@contextmanager
def _up(system):
    command = [Path(sys.executable).with_name("omniloop"), "up", "--listen", system.address]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=system.env, cwd=system.root, **quiet) as supervisor:
        try:
            yield supervisor
        finally:
            supervisor.terminate()


def _services(system, count):
    """Each service's announcement by its name, once that many are serving."""
    found = {each.service: each for each in announcements(system.home)}
    return found if len(found) == count else None


def _counters(pid):
    """The wake-ups of a process's main thread and of all its threads, and its processor time."""
    process, wake_ups = psutil.Process(pid), {}
    for thread in process.threads():
        with suppress(psutil.NoSuchProcess):
            wake_ups[thread.id] = psutil.Process(thread.id).num_ctx_switches().voluntary
    return wake_ups[pid], sum(wake_ups.values()), sum(process.cpu_times()[:2])
