"""What Codex's sandbox lets a session write, where that differs from what a path's letters say."""

import os

import pytest

from engine_codex.patch_paths import with_real_paths
from omniloop.kit.reports import Native, Notice
from omniloop.testing import EditFile, Reply, Shell, ToolCall, WriteFile
from omniloop.vocabulary import Sandbox
from tests.call_ids import one_call_id
from tests.driver_harness import REFUSE, of, write


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])


@pytest.fixture
def link(codex):
    """A link to the workspace, in which `out` is a link that leads out again."""
    (codex.folder / "outside").mkdir()
    (codex.cwd / "out").symlink_to(codex.folder / "outside")
    (codex.folder / "link").symlink_to(codex.cwd)
    return codex.folder / "link"


# Each of these models gets its own kind of tool for patches.
@pytest.mark.parametrize("model", ["scripted", "gpt-5.5", "gpt-6.1-sol"])
async def test_a_link_into_the_workspace_may_be_written_through_and_no_link_out_of_it(
    codex, link, model
):
    kept = write(codex.folder / "outside/kept", "old\n")
    (codex.cwd / "file-out").symlink_to(kept)
    codex.model.on(
        "use the links",
        WriteFile(link / "new/é", "one"),
        EditFile(link / "new/é", "one", "two"),
        *(WriteFile(start / "out/escaped", "x") for start in (link, codex.cwd)),
        *(EditFile(start / "file-out", "old", "new") for start in (link, codex.cwd)),
        WriteFile(link / ".git/config", "x"),
        "Done.",
    )
    session = await codex.open(model=model, sandbox=Sandbox.WORKSPACE_WRITE)

    await session.turn("use the links")

    assert (codex.cwd / "new/é").read_text() == "two\n"
    assert ([*kept.parent.iterdir()], kept.read_text()) == ([kept], "old\n")
    assert not (codex.cwd / ".git/config").exists()
    assert not of(Native | Notice, session.reports)


async def test_a_patch_with_a_respelled_path_still_asks_about_its_other_files(codex, link):
    outside = codex.folder / "outside/file"
    both = patch(f"*** Add File: {link}/inside", "+x", f"*** Add File: {outside}", "+x")
    codex.model.on("write both", ToolCall("apply_patch", both), "Done.")
    session = await codex.open(model="gpt-5.5", sandbox=Sandbox.WORKSPACE_WRITE, ask=True)
    session.response = REFUSE

    await session.turn("write both")

    assert len(session.asked) == 1
    assert not outside.exists()


async def test_two_approvals_under_one_id_are_both_refused_and_two_patches_are_told_apart(codex):
    patches = Reply(WriteFile("c", "x"), WriteFile("d", "x"))
    commands = Reply(Shell("touch a", escalate=True), Shell("touch b", escalate=True))
    codex.model.on("two patches", patches, "Done.")
    codex.model.on("two commands", commands, "Done.")
    # On a route, the relay would give each call an id of its own.
    os.environ |= {
        "OPENAI_BASE_URL": codex.model.base_url("openai-responses"),
        "CODEX_API_KEY": "k",
    }
    session = await codex.open(route=None, model="gpt-5.5", ask=True)

    with one_call_id("call_0"):
        await session.turn("two patches")
        assert [asked.title for asked in session.asked] == ["c", "d"]
        session.response = None  # Codex would give an answer to whichever call asked last.
        await session.turn("two commands")

    assert [result.is_error for result in session.results] == [True, True]
    assert "same id" in of(Notice, session.reports)[0].text
    assert sorted(path.name for path in codex.cwd.iterdir()) == [".git", "c", "d"]


def test_only_the_folders_in_a_patchs_own_paths_are_respelled(tmp_path):
    cwd, link = tmp_path.resolve() / "real", tmp_path / "link"
    link.symlink_to(write(cwd / "target", "").parent)
    (cwd / "alias").symlink_to("target")

    def lines(start):
        moved = (f"*** Update File: {start}/a", f"*** Move to: {start}/b")
        return patch(f"*** Delete File: {start}/alias", *moved, f"+*** Add File: {link}/text")

    assert with_real_paths(lines(link), str(cwd)) == lines(cwd)
    in_shell = "cd {} && apply_patch <<EOF".format
    assert with_real_paths(in_shell(link), str(cwd)) == in_shell(cwd)
    printing = f"cat <<EOF\n{lines(link)}EOF"
    assert with_real_paths(printing, str(cwd)) == printing
