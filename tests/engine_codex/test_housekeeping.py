"""The work that belongs to no turn: checks, deletions and the upkeep of CODEX_HOME."""

import asyncio
import os
import sqlite3
from contextlib import closing, suppress

import psutil

from engine_codex.engine import CodexEngine
from tests import processes


def app_servers(engine):
    found = []
    for native in processes.natives(os.getpid(), "codex", ""):
        with suppress(psutil.Error):
            if native.name() == "codex" and native.cwd() == str(engine.folder / "codex-home"):
                found.append(native)
    return found


async def test_a_crash_during_the_first_check_does_not_mark_codex_as_broken(codex, tmp_path):
    engine = CodexEngine(tmp_path / "second")
    describing = asyncio.create_task(engine.describe())
    try:
        while not (starting := app_servers(engine)):
            await asyncio.sleep(0.001)
        assert not describing.done()

        starting[0].kill()

        description = await describing
        assert not description.HasField("problem"), description.problem
    finally:
        await engine.close()


async def test_a_crash_during_a_deletion_leaves_nothing_behind(codex):
    session = await codex.open()
    await session.turn("Hello")
    await session.conversation.close()
    thread_id = session.conversation.native_ref
    assert list(codex.engine.folder.rglob(f"*{thread_id}*"))

    app_servers(codex.engine)[0].kill()
    await codex.engine.delete(thread_id)

    assert not list(codex.engine.folder.rglob(f"*{thread_id}*"))


async def test_codex_keeps_no_traces_of_its_own(codex):
    session = await codex.open()
    for _ in range(20):  # Codex writes its traces in batches.
        await session.turn("Hello")
    await codex.kill_sessions()
    await codex.engine.close()

    [path] = codex.engine.folder.glob("*/logs_*.sqlite")
    with closing(sqlite3.connect(path)) as traces:
        assert traces.execute("SELECT count(*) FROM logs").fetchall() == [(0,)]
