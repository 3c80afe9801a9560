"""What snapshots add to a turn, in a repository of 50,000 files."""

import os
import subprocess
import time
from contextlib import ExitStack
from statistics import median

from benchmarks.engines.agent import scratch_environment
from benchmarks.measure import Result, alternating, require
from benchmarks.model import asking_for, asking_for_edits

_FILES_IN_A_FOLDER = 50
_CHANGED_FILES = 10


def run(bench):
    engine, cwd = bench.engines[-1], _repository(bench, bench.size(50_000, 100))
    with ExitStack() as stack:
        sessions = {}
        for name, config in (("with", ""), ("without", f"[engines.{engine}]\nsnapshots = false")):
            system = stack.enter_context(bench.system([engine], config))
            client, model = stack.enter_context(system.client()), system.model_for(engine)
            made = client.create_session(
                engine=engine, model=model, cwd=cwd, sandbox="workspace-write"
            )
            sessions[name] = client, made.id
        first = {name: _edit(bench, name, *sessions[name]) for name in sessions}
        tokens, turns = ({name: [] for name in sessions} for _ in range(2))
        for name in alternating(sessions, bench.size(11, 1)):
            tokens[name].append(_first_token(bench, *sessions[name]))
            turns[name].append(_edit(bench, name, *sessions[name]))
    for what, samples, most in (("a first token", tokens, 1), ("a turn", turns, 300)):
        yield _added(
            f"Snapshots, added to {what}", engine, {k: median(v) for k, v in samples.items()}, most
        )
    yield _added("Snapshots, added to the first turn in a repository", engine, first, None)


def _added(name, engine, times, most):
    added = times["with"] - times["without"]
    return Result(
        name, added, "ms", at_most=most, subject=engine, compared=times, compared_unit="ms"
    )


def _first_token(bench, client, session_id):
    bench.settle()
    start = time.perf_counter()
    turn = client.prompt(session_id, asking_for(5))
    next(turn.text())
    seconds = time.perf_counter() - start
    turn.result()
    return seconds * 1000


def _edit(bench, name, client, session_id):
    bench.settle()
    start = time.perf_counter()
    ended = client.prompt(session_id, asking_for_edits(_CHANGED_FILES)).result().ended
    seconds = time.perf_counter() - start
    count = ended.change.file_count
    require(count == (_CHANGED_FILES if name == "with" else 0), f"The turn ended with {ended}")
    return seconds * 1000


def _repository(bench, count):
    root = bench.new_folder()
    for number in range(count):
        folder, name = divmod(number, _FILES_IN_A_FOLDER)
        (path := root / str(folder) / str(name)).parent.mkdir(exist_ok=True)
        path.write_text(f"{os.urandom(20).hex()}\n" * 50)
    script = (
        "git init -q; git add -A; git -c gc.auto=0 -c user.name=A -c user.email=a@b commit -qm a"
    )
    subprocess.run(["sh", "-ec", script], cwd=root, env=scratch_environment(root), check=True)
    return root
