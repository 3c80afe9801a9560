"""What a long answer and a progress bar leave on disk."""

import sqlite3
import time
from contextlib import closing

from benchmarks.measure import Result, require
from benchmarks.router import synthetic
from tests.systems import fake_config


def stored_bytes(system):
    """Returns the database's size, once its ended turns are packed."""
    with closing(sqlite3.connect(system.home / "omniloop.db")) as database:
        while database.execute("SELECT count(*) FROM turns WHERE NOT packed").fetchone() != (0,):
            time.sleep(0.1)
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return sum(
        path.stat().st_size for path in system.home.glob("omniloop.db*") if "shm" not in path.name
    )


def cost_of(system, client, engine, prompt):
    session_id = client.create_session(engine=engine, cwd="/").id
    before = stored_bytes(system)
    result = client.prompt(session_id, prompt).result()
    size = stored_bytes(system) - before
    require(result.completed, "the turn failed")
    require(list(client.watch(session_id)) == result.events, "the packed log is not the same")
    return size, result


def run(bench):
    config = fake_config() + synthetic.CONFIG
    with bench.system(["fake", synthetic.ENGINE], config) as system, system.client() as client:
        count = bench.size(20_000, 100)
        size, result = cost_of(system, client, synthetic.ENGINE, str(count))
        require(len(result.events) > count, "deltas were joined")
        sizes = {"stored": size / 1000, "text": len(result.text) / 1000}
        ratio = sizes["stored"] / sizes["text"]
        yield Result(
            "Disk for 20,000 deltas", ratio, "x the text", 5, compared=sizes, compared_unit="kB"
        )

        size, _ = cost_of(system, client, "fake", f"tool {bench.size(50_000, 100)}")
        yield Result("Disk for 50,000 redraws of a progress bar", size / 1e6, "MB", at_most=1)
