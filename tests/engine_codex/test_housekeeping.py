"""Calls that belong to no turn outlive a crash of the process that takes them."""

import asyncio
import os
from contextlib import suppress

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
        assert description.sandbox_backend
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
