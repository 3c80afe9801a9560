"""The folders that Pi works in, and what it may write there."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from engine_pi import engine, session_file
from omniloop.kit.sandbox import Landlock
from omniloop.testing import Shell
from omniloop.vocabulary import Sandbox
from tests.engine_pi.harness import driving_pi


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_a_read_only_session_writes_only_its_file_and_its_tmpdir(pi, monkeypatch, backend):
    if backend == "landlock":
        monkeypatch.setattr(engine, "find_backend", Landlock)
    assert (await pi.engine.describe()).sandbox_backend == backend
    pi.agent_dir.mkdir(parents=True)
    other = await pi.open()
    everywhere = f"for at in $(find {pi.folder} -type d); do echo x > $at/new; done"
    pi.model.on("Go", Shell(f"{everywhere}; echo x >> {session_file.path_of(other.spec)}"), "Done")
    spec = pi.spec()
    before = snapshot(pi.folder)

    await (await pi.open(spec)).turn("Go")

    changed = {path for path, _ in snapshot(pi.folder).items() ^ before.items()}
    own = {spec.folder / name for name in ("session.jsonl", "tmp", "tmp/new")}
    assert {path for path in changed if path.parent != pi.engine.folder / "tmp"} == own
    assert not list(pi.engine.folder.glob("tmp/new"))


async def test_a_tool_cannot_choose_the_folder_that_pi_resumes_in(pi):
    pi.model.on("Where", Shell("pwd"), "Done")
    session = await pi.open()
    await session.turn("Hello")
    # Even a read-only session's tools can write to this file.
    path = session_file.path_of(session.spec)
    path.write_text(path.read_text().replace(json.dumps(str(pi.cwd)), json.dumps(str(pi.home)), 1))

    resumed = await pi.reopen(session)
    await resumed.turn("Where")

    assert resumed.results[0].content == [f"{pi.cwd}\n"]


@pytest.mark.engines("pi")
async def test_tmpdir_is_short_enough_for_a_socket_and_leaves_no_link():
    # Pytest's own folders have longer paths than a home does.
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        async with driving_pi(Path(short)) as pi:
            folder = pi.folder / ("long" * 25)
            folder.mkdir()
            program = "import multiprocessing; print(multiprocessing.Manager().list([7]))"
            pi.model.on("Go", Shell(f"{sys.executable} -c '{program}'"), "Done")
            session = await pi.open(pi.spec(), folder=folder, sandbox=Sandbox.WORKSPACE_WRITE)

            await session.turn("Go")
            assert session.results[0].content == ["[7]\n"]

            links = pi.engine.folder / "tmp"
            (links / "of-a-killed-service").symlink_to("deleted-session")
            await pi.engine.describe()
            assert [link.resolve() for link in links.iterdir()] == [folder / "tmp"]
            await session.conversation.kill()
            assert not list(links.iterdir())
