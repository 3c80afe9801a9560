"""How the real dsh edits a user's files, and finds their skills."""

import pytest

from omniloop.testing import EditFile, ReadFile
from tests.driver_harness import write

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("dsh")]


@pytest.mark.parametrize(
    "start",
    [b"\xef\xbb\xbfname\n", b"one\r\ntwo\r\nthree\r\nfour\r\nplain\n", b"one\ntwo\r\nthree\n"],
    ids=["byte order mark", "mostly CRLF", "mostly LF"],
)
async def test_an_edit_keeps_the_bytes_of_the_other_lines(dsh, phrase, start):
    path = dsh.cwd / "settings"
    path.write_bytes(start + b"size=1")
    edits = (EditFile(path, "size=1", "size=2"), EditFile(path, "size=2", "size=3"))
    dsh.model.on(phrase, ReadFile(path), *edits, "edited")

    await (await dsh.open()).turn(phrase)

    assert path.read_bytes() == start + b"size=3"


async def test_skills_are_found_down_to_cwd_also_in_folders_made_later(dsh):
    def add(folder, name):
        write(folder / name / "SKILL.md", f"---\nname: {name}\ndescription: d\n---\n{name} body")

    async def skills():
        commands, _ = await session.conversation.inspect()
        return {command.name: command.scope for command in commands if command.is_skill}

    cwd = dsh.cwd / "packages/app"
    add(dsh.cwd / ".agents/skills", "top")
    add(cwd / ".dsh/skills", "near")
    add(dsh.cwd.parent / ".agents/skills", "above")
    session = await dsh.open(cwd=cwd)
    await session.turn("/near")
    assert "near body" in dsh.model.requests[-1].text
    assert await skills() == await skills() == {"top": "project", "near": "project"}

    add(cwd.parent / ".agents/skills", "between")
    assert "between" in await skills()
    add(dsh.home / ".agents/skills", "own")
    assert (await skills())["own"] == "user"
