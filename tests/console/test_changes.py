"""The Changes pane, and comparisons in worktrees."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.browser import (
    button,
    folder_field,
    open_session,
    pick,
    say,
    session_in,
    visit,
)
from tests.workspace.conftest import FIRST, files_in, sh

WRITING = {"sandbox": "danger-full-access"}


@pytest.fixture
def repository(workspace):
    sh(FIRST, workspace)
    return workspace


@pytest.fixture
def pane(own_page):
    return own_page.get_by_role("region", name="Changes")


def test_diffs_of_a_turn_and_of_the_session_take_comments(own_page, own_client, pane, repository):
    page, files = own_page, pane.locator(".file summary")
    open_session(page, own_client, cwd=repository, **WRITING)
    say(page, "sh sed -i s/^7$/七/ lines")
    expect(page.locator(".turn-end")).to_have_count(1)
    button(page, "Changes").click()
    expect(files).to_have_text(["Changedlines+1−1"])
    say(page, r"sh mv old moved && rm sub/kept && printf '\0' > '[b]inary'")
    expect(files).to_contain_text(
        ["Added[b]inary", "Changedlines", "Renamedold → moved", "Deletedsub/kept"]
    )
    expect(pane).to_contain_text("It is not text")

    button(page, "Files changed: 1 (+1 −1)").click()
    expect(files).to_have_count(1)
    button(pane.locator(".added"), "Comment on line 7").click()
    page.keyboard.type("Why in Chinese")
    page.reload()
    pane.get_by_role("textbox").press("End")
    page.keyboard.type("?\n")
    expect(page.locator(".comments li")).to_have_text(["lines:7Why in Chinese?"])
    say(page, "heard")

    expect(page.locator(".turn-end")).to_have_count(3)
    assert (
        own_client.get_turn(session_in(page)).prompt == "heard\n\nlines:7\n> +七\nWhy in Chinese?"
    )
    expect(page.locator(".comments li")).to_have_count(0)


def test_rewind_undo_and_apply(own_page, own_client, pane, repository):
    page, dialog, before = own_page, own_page.get_by_role("dialog"), files_in(repository)
    session_id = open_session(page, own_client, cwd=repository, worktree=True, **WRITING)
    for name in ("one", "two"):
        own_client.prompt(session_id, f"sh echo new > {name}").result()
    paths = pane.locator(".file .path")
    say(page, "/diff")
    expect(paths).to_have_text(["one", "two"])

    pane.get_by_role("combobox").select_option(index=2)
    button(pane, "Rewind to before turn 2…").click()
    button(dialog, "Rewind").click()
    pane.get_by_role("combobox").select_option("The whole session")
    expect(paths).to_have_text(["one"])
    button(pane, "Undo").click()
    expect(paths).to_have_text(["one", "two"])
    assert files_in(repository) == before

    (repository / "two").write_text("mine\n")
    button(pane, "Apply…").click()
    button(dialog, "Apply").click()
    expect(dialog.get_by_role("alert")).to_have_text(
        "Nothing was changed, since these files conflict: two"
    )
    (repository / "two").unlink()
    button(dialog, "Apply").click()
    expect(pane.get_by_role("alert")).to_have_text(f"Applied to {repository}.")
    assert files_in(repository).keys() - before.keys() == {"one", "two"}

    button(pane, "Apply…").click()
    dialog.get_by_label("Commit it to a branch").check()
    dialog.get_by_role("textbox").fill("feature")
    button(dialog, "Apply").click()
    expect(pane.get_by_role("alert")).to_contain_text("Committed to the branch feature")
    assert sh("git show feature:two", repository) == "new\n"


def test_a_lane_has_its_check_its_queue_and_a_way_back(own_page, own_client, repository, tmp_path):
    page, lane = own_page, own_page.get_by_role("group", name="Fake")
    visit(page, "compare")
    folder_field(page).fill(str(repository))
    pick(page, "Permissions", "Full access")
    page.get_by_label("Check", exact=True).fill(f"echo ran >> {tmp_path}/runs; test -e two")
    page.reload()
    say(page, "sh echo new > one")
    expect(lane).to_contain_text("Check failed")
    expect(lane.locator("header")).to_contain_text("Full access · Ask me")

    say(page, f"wait {tmp_path}/go")
    say(page, "sh echo new > two")
    expect(lane.locator(".queued")).to_contain_text("sh echo new > two")
    (tmp_path / "go").touch()
    expect(lane).to_contain_text("Check passed")
    lane.get_by_role("link", name="Go on with it").click()
    button(page, "Back to the comparison").click()
    expect(lane).to_be_visible()
    page.reload()
    expect(lane.locator(".result")).to_contain_text(
        re.compile(r"Check passed.*Files changed: 2 \(\+2 −0\)")
    )
    assert not (repository / "one").exists()

    button(lane, "Take this change").click()

    expect(lane).to_contain_text(f"Applied to {repository}")
    assert (repository / "one").exists()
    assert (tmp_path / "runs").read_text() == "ran\nran\n"
