"""The whole process of `omniloop sessions`, beside one that only imports grpc."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.measure import Result, alternating, require
from tests.systems import fake_config

_COMMANDS = {
    "omniloop sessions": [Path(sys.executable).with_name("omniloop"), "sessions"],
    "import grpc": [sys.executable, "-c", "import grpc"],
}


def run(bench):
    times = {name: [] for name in _COMMANDS}
    with bench.system(["fake"], fake_config()) as system, system.client() as client:
        ids = [client.create_session(engine="fake", cwd=bench.folder).id for _ in range(10)]
        # As after an install, the modules are compiled already.
        env = {**system.env, "PYTHONPYCACHEPREFIX": str(bench.new_folder())}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        for command in _COMMANDS.values():
            subprocess.run(command, env=env, capture_output=True, check=False)
        bench.settle()
        for name in alternating(_COMMANDS, bench.size(15, 1)):
            start = time.perf_counter()
            ran = subprocess.run(
                _COMMANDS[name], env=env, capture_output=True, text=True, check=False
            )
            times[name].append((time.perf_counter() - start) * 1000)
            listed = name == "import grpc" or all(each in ran.stdout for each in ids)
            require(ran.returncode == 0 and listed, f"{name} gave {ran.stdout + ran.stderr!r}")
    ours, floor = medians = [median(each) for each in times.values()]
    yield Result(
        "`omniloop sessions`, over importing grpc",
        ours - floor,
        "ms",
        at_most=150,
        compared=dict(zip(times, medians, strict=True)),
        compared_unit="ms",
    )
