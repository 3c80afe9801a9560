"""A session that takes a spare process sees the files as they are now."""

import pytest

from omniloop.testing import LocalSystem, Shell
from tests.driver_harness import write
from tests.support import eventually

pytestmark = pytest.mark.xdist_group("spares")

# For each engine that keeps spares: its instruction file, and its folder of skills.
FILES = {
    "claude-code": ("CLAUDE.md", ".claude/skills"),
    "pi": ("AGENTS.md", ".pi/skills"),
}


@pytest.fixture(params=FILES)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, engines):
    root = tmp_path_factory.mktemp("spares")
    with LocalSystem(root, model, FILES.keys() & engines, env={"OMNILOOP_NO_SPARES": ""}) as system:
        yield system


def test_a_spare_serves_unless_a_file_that_it_read_has_changed(
    system, client, model, new_session, engine, workspace, phrase
):
    instructions, skills = (workspace / name for name in FILES[engine])
    write(instructions, "Mind the first rule.\n")
    script = model.on(phrase, "Done.")

    def spares():
        held = system.home.glob(f"engines/{engine}/sessions/*")
        return {folder.name for folder in held} - {each.id for each in client.list_sessions()}

    def ask_in_a_new_session():
        session_id = new_session()
        assert client.prompt(session_id, phrase).result().completed
        return session_id, script.requests[-1].text

    ask_in_a_new_session()
    (spare,) = eventually(spares)
    taken, text = ask_in_a_new_session()
    assert (taken, text.count("the first rule")) == (spare, 1)

    skill = "---\nname: knack\ndescription: The new knack\n---\nDo it.\n"
    for path, content, news in (
        (instructions, "Mind the second rule.\n", "the second rule"),
        (skills / "knack/SKILL.md", skill, "The new knack"),
    ):
        seen = {spare}
        (spare,) = eventually(lambda seen=seen: spares() - seen)
        write(path, content)
        taken, text = ask_in_a_new_session()
        assert taken != spare
        assert (news in text, "the first rule" in text) == (True, False)


def test_a_workspace_that_was_made_anew_gets_no_spare(
    system, client, model, new_session, engine, workspace, phrase
):
    """The spare's process stands in the folder that is gone, and its sandbox grants that."""
    model.on(phrase, lambda request: "Done." if request.step else Shell("touch made"))
    held = system.home / "engines" / engine / "sessions"
    before = {*held.glob("*")}
    first = new_session(sandbox="workspace-write")
    client.prompt(first, "Hello").result()
    (spare,) = eventually(lambda: {*held.glob("*")} - before - {held / first})

    workspace.rename(workspace.with_name("old"))
    workspace.mkdir()
    second = new_session(sandbox="workspace-write")

    assert second != spare.name
    assert client.prompt(second, phrase).result().completed
    assert (workspace / "made").exists()
