"""The memory of each engine service, and whether many turns add to it or to the router's."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.engines.contenders import Omniloop, Translating
from benchmarks.measure import Result, require, resident_mb
from tests.systems import fake_config

_SESSIONS = 20
_FLAT_MB = 5


def run(bench):
    yield from _real_engines(bench)
    yield from _many_turns(bench)


def _real_engines(bench):
    config = Translating.config(bench)
    with bench.system(bench.engines, config) as system, system.client() as client:
        for engine in bench.engines:
            for name, model, at_most in (
                ("Engine service memory", system.model_for(engine), 100),
                ("Engine service memory when translating", Translating.model_for(engine), 130),
            ):
                agent = Omniloop(client, engine=engine, cwd=bench.folder, model=model)
                agent.open()
                for count in [5] * bench.size(20, 1) + [bench.size(20_000, 200)]:
                    agent.timed(count)
                resident = resident_mb(system.pid(engine))
                agent.close()
                yield Result(name, resident, "MB", at_most=at_most, subject=engine)


def _many_turns(bench):
    """Uses the fake engine, which is little but the kit. A real one would take an hour."""
    warming, measured = bench.size(100, 1), bench.size(500, 2)
    with bench.system(["fake"], fake_config()) as system, system.client() as client:
        sessions = [
            client.create_session(engine="fake", cwd=bench.folder).id for _ in range(_SESSIONS)
        ]

        def after(turns_each):
            def converse(session_id):
                for number in range(turns_each):
                    answer = client.prompt(session_id, f"say {number}").result().text
                    require(answer == str(number), f"Turn {number} was answered with {answer!r}.")

            with ThreadPoolExecutor(_SESSIONS) as pool:
                list(pool.map(converse, sessions))
            return [resident_mb(system.pid(service)) for service in ("router", "fake")]

        readings = zip(("router", "engine service"), after(warming), after(measured), strict=True)
    for service, before, later in readings:
        yield Result(
            f"Memory growth over {measured * _SESSIONS:,} turns",
            later - before,
            "MB",
            at_most=_FLAT_MB,
            subject=service,
            compared={"before": before, "after": later},
            compared_unit="MB",
        )
