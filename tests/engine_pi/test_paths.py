"""The folders that Pi works in, and what it may write there."""

import json

import pytest

from engine_pi import session_file
from omniloop.testing import Shell


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_a_read_only_session_writes_only_its_own_files(pi, monkeypatch, backend):
    if backend == "landlock":
        assert (await pi.lose_bubblewrap(monkeypatch)).sandbox_backend == backend
    pi.agent_dir.mkdir(parents=True)
    other = await pi.open()
    everywhere = (
        f"for at in $TMPDIR $XDG_CACHE_HOME $(find {pi.folder} -type d); do echo x > $at/new; done"
    )
    pi.model.on("Go", Shell(f"{everywhere}; echo x >> {session_file.path_of(other.spec)}"), "Done")
    session = await pi.open(spec := pi.spec())
    before = snapshot(pi.folder)

    await session.turn("Go")

    changed = {path for path, _ in snapshot(pi.folder).items() ^ before.items()}
    own = {spec.folder / name for name in ("session.jsonl", "tmp/new", "sandbox-cache/new")}
    assert changed == own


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
