"""Making, listing and changing sessions."""

import re

from playwright.sync_api import expect

from omniloop import v1
from tests.console.browser import (
    button,
    chip,
    editor,
    folder_field,
    open_session,
    pick,
    row,
    say,
    session_in,
    transcript,
    visit,
)
from tests.support import eventually


def test_rename_fork_subagents_and_delete(own_page, own_client):
    page, log = own_page, transcript(own_page)
    say(page, "say First; subagent")
    parent = session_in(page)
    expect(log.locator(".turn-end")).to_have_count(1)
    say(page, "say Second")
    expect(log.locator(".turn-end")).to_have_count(2)

    button(page, "Rename").click()
    page.keyboard.type("Plans")
    page.keyboard.press("Enter")
    expect(row(page, parent)).to_contain_text("PlansFake")

    log.get_by_role("link", name="A subagent").click()
    expect(log).to_contain_text("From below.")
    expect(editor(page)).to_have_count(0)
    subagent = session_in(page)
    page.get_by_role("link", name="Go to its parent").click()

    button(log, "Fork here").first.click()
    expect(log.locator(".turn-end")).to_have_count(1)
    fork = session_in(page)
    say(page, "history")
    expect(log.locator(".markdown").last).to_have_text("say First; subagent|history")
    expect(log.locator(".turn-end")).to_have_count(2)
    other = own_client.create_session(cwd="/", title="From another host").id
    rows = page.locator(".sessions li")
    expect(rows).to_contain_text(["From another host", "Plans", "Fork", "Subagent"])
    for session_id, depth in ((other, "0"), (parent, "0"), (subagent, "1"), (fork, "1")):
        expect(row(page, session_id)).to_have_attribute("data-depth", depth)

    row(page, parent).click()
    expect(log).to_contain_text("Second")
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(rows).to_have_count(2)
    assert {session.id for session in own_client.list_sessions()} == {other, fork}
    expect(page.get_by_role("heading", name="New session")).to_be_visible()
    visit(page, "session", parent)
    expect(page.locator("main")).to_contain_text("does not exist any more")


def test_bad_input_is_explained_and_nothing_typed_is_lost(own_page, own_system):
    page, alert = own_page, own_page.get_by_role("alert")
    folder_field(page).fill("no-such-folder")
    editor(page).fill("say Hello")
    button(page, "Send").click()
    expect(alert).to_contain_text(f"{own_system.root}/no-such-folder")

    for data, words in ((b"text", "not a PNG"), (bytes(11 << 20), "at most 10 MiB")):
        file = own_system.root / "picture.png"
        file.write_bytes(data)
        page.locator("input[type=file]").set_input_files(file)
        expect(alert).to_contain_text(words)

    page.reload()
    expect(editor(page)).to_have_value("say Hello")


def test_settings_and_engines_that_are_unavailable(own_page, own_client):
    page = own_page
    problem = next(engine.problem for engine in own_client.list_engines() if engine.id == "codex")
    assert problem.message
    assert problem.fix
    chip(page, "Engine").click()
    codex = page.get_by_role("menuitemradio", name=re.compile("^codex"))
    expect(codex).to_have_text(f"codex{problem.message}{problem.fix}")
    expect(codex).to_be_disabled()

    page.get_by_role("link", name="Settings").click()
    expect(page.get_by_role("region", name="Fake")).to_contain_text("ReadyVersion1")
    expect(page.get_by_role("region", name="codex")).to_contain_text(
        f"Unavailable{problem.message}"
    )
    page.get_by_label("Default model").select_option("completions/gpt-4.1")
    page.get_by_label("Show the engine picker").click()
    saved = v1.Settings(default_engine="fake", default_model="completions/gpt-4.1")
    eventually(lambda: own_client.get_settings() == saved)
    page.get_by_role("link", name="New session").click()
    expect(chip(page, "Model")).to_contain_text("completions/gpt-4.1")
    expect(chip(page, "Engine")).to_have_count(0)

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Default engine").select_option("codex")
    page.get_by_role("link", name="New session").click()
    expect(page.locator(".composer .callout")).to_contain_text(problem.fix)


def test_deleting_warns_of_a_running_turn_and_of_work_that_was_not_applied(
    own_page, own_client, workspace
):
    page, dialog = own_page, own_page.get_by_role("dialog")
    open_session(page, own_client)
    say(page, "hang")
    button(page, "Delete").click()
    expect(dialog).to_contain_text("It is running")
    button(dialog, "Cancel").click()

    session_id = open_session(
        page, own_client, cwd=workspace, worktree=True, sandbox="danger-full-access"
    )
    own_client.prompt(session_id, "sh touch new").result()
    expect(page.locator(".turn-end")).to_be_visible()
    button(page, "Delete").click()
    button(dialog, "Delete").click()
    expect(dialog.get_by_role("alert")).to_contain_text("work that you have not applied")
    button(dialog, "Delete anyway").click()
    expect(row(page, session_id)).to_have_count(0)


def test_a_folder_a_worktree_and_files_are_picked(own_page, own_client, workspace):
    page, dialog = own_page, own_page.get_by_role("dialog")
    (workspace / "shop" / "src").mkdir(parents=True)
    for name in ("src/price list.py", "src/cart.py"):
        (workspace / "shop" / name).write_text("Its text")

    button(page, "Browse…").click()
    dialog.get_by_label("Folder").fill(f"{workspace}/shop/src")
    expect(dialog.get_by_role("listitem")).to_have_count(1)
    button(dialog, "Up one folder").click()
    expect(dialog.get_by_role("listitem")).to_have_text(["Up one folder", "src"])
    button(dialog, "Use this folder").click()
    expect(folder_field(page)).to_have_value(f"{workspace}/shop")
    pick(page, "Where it works", "In a worktree")
    editor(page).press_sequentially("say See @PRI")
    expect(page.get_by_role("option")).to_have_text(['@"src/price list.py"'])
    page.keyboard.press("Tab")
    page.keyboard.type("now")
    page.keyboard.press("Enter")

    expect(page.locator(".items > .prompt:not(.unsent)")).to_have_text(
        'say See @"src/price list.py" now'
    )
    assert own_client.get_session(session_in(page)).worktree.source == f"{workspace}/shop"
    page.keyboard.type("@cat")
    expect(page.get_by_role("option")).to_have_text(["@src/cart.py"])


def test_the_consoles_own_commands(own_page, own_client):
    page = own_page
    session_id = open_session(page, own_client)

    say(page, "/rename A better title")
    expect(page.get_by_role("heading", level=1)).to_have_text("A better title")
    say(page, "/model GPT-4.1")
    expect(chip(page, "Model")).to_contain_text("completions/gpt-4.1")
    editor(page).fill("/model unheard-of")
    editor(page).press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(
        "Name one of these models: completions/gpt-4.1"
    )
    expect(editor(page)).to_have_value("/model unheard-of")
    say(page, "/model")
    expect(page.get_by_role("menuitemradio", name="completions/")).to_be_focused()
    page.keyboard.press("Escape")
    say(page, "/clear")

    expect(page.get_by_role("heading", level=1)).to_have_text("New session")
    assert own_client.get_session(session_id).last_seq == 0


def test_a_plan_is_approved_with_a_button(own_page, own_client):
    page = own_page
    pick(page, "Permissions", "Workspace write")
    pick(page, "Permissions", "Plan first")
    say(page, "say A plan")
    expect(chip(page, "Permissions")).to_contain_text("Planning")

    button(page, "Approve the plan").click()

    expect(page.locator(".turn-end")).to_have_count(2)
    expect(chip(page, "Permissions")).to_contain_text("Workspace write")
    assert not own_client.get_session(session_in(page)).planning
