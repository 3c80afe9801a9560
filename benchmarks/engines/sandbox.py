"""What the sandbox adds to a new session and to a command, beside release 0.1.0."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.engines.agent import scratch_environment
from benchmarks.measure import Result, alternating, require
from benchmarks.model import asking_for, asking_for_commands
from omniloop.install import programs

_EARLIER = "b7cc34c"
"""This commit has each engine's own sandbox, which limits only writes."""
_CHECKOUT = Path(__file__).parents[2]
_LIMITS = {"network": "registries", "hide_credentials": True}
_COMMANDS = 5


class _Contender:
    def __init__(self, name, system, client, **options):
        self.name, self._system, self._client, self._options = name, system, client, options

    def sample(self, bench, engine):
        """Returns the milliseconds to a new session's first text, its first command and a later."""
        bench.settle()
        start, model = time.perf_counter(), self._system.model_for(engine)
        session = self._client.create_session(engine=engine, model=model, **self._options)
        turn = self._client.prompt(session.id, asking_for(1))
        next(turn.text())
        opening = time.perf_counter() - start
        turn.result()
        bench.settle()
        first, later = (self._turn(session.id, count) for count in (1, _COMMANDS))
        self._client.delete_session(session.id)
        return opening * 1000, first * 1000, later * 1000 / _COMMANDS

    def _turn(self, session_id, count):
        start = time.perf_counter()
        result = self._client.prompt(session_id, asking_for_commands(count)).result()
        seconds = time.perf_counter() - start
        outputs = ["".join(it.text for it in each.message.content) for each in result.events]
        ran = [text.strip() for text in outputs].count("12345")
        require(ran == count, f"{self.name} ran {ran} of {count} commands: {outputs}")
        return seconds


def run(bench):
    programs.ensure(programs.SOCAT, lambda _: None)  # Claude Code's own sandbox needs it.
    earlier = _unpacked(bench)
    with ExitStack() as stack:
        contenders = []
        for name, env, limits in (("now", {}, _LIMITS), ("before", {"PYTHONPATH": earlier}, {})):
            system = stack.enter_context(bench.system(bench.engines, env=env))
            options = {"cwd": _unpacked(bench), "sandbox": "workspace-write", **limits}
            contenders.append(
                _Contender(name, system, stack.enter_context(system.client()), **options)
            )
        for engine in bench.engines:
            yield from _compare(bench, engine, contenders)


def _compare(bench, engine, contenders):
    samples = {each.name: [] for each in contenders}
    for each in alternating(contenders, bench.size(10, 1)):
        samples[each.name].append(each.sample(bench, engine))
    names = ("a new session", "a session's first command", "a later command")
    for index, name in enumerate(names):
        # The first round starts the shared processes, and has no spare session.
        times = {who: median(it[index] for it in all_[1:] or all_) for who, all_ in samples.items()}
        yield Result(
            f"Sandbox, {name}",
            times["now"] / times["before"],
            "x before",
            at_most=1.1,
            subject=engine,
            compared=times,
            compared_unit="ms",
        )


def _unpacked(bench):
    """Returns a new repository with the earlier commit's files."""
    folder = bench.new_folder()
    script = (
        f'git -C "$0" -c safe.directory="$0" archive {_EARLIER} | tar -x; git init -q; git add -A;'
        "git -c user.name=A -c user.email=a@example.com commit -qm first"
    )
    env = scratch_environment(folder)
    ran = subprocess.run(["sh", "-ec", script, _CHECKOUT], cwd=folder, env=env, check=False)
    require(ran.returncode == 0, f"This checkout lacks the commit {_EARLIER}.")
    return str(folder)
