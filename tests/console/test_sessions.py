"""Making, listing and changing sessions."""

import re

import pytest
from playwright.sync_api import expect

from omniloop import v1
from tests.console.browser import button, editor, pick, row, say, session_in, transcript, visit
from tests.support import eventually

pytestmark = pytest.mark.xdist_group("console")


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
    other = own_client.create_session(cwd="/", title="From another host").id
    rows = page.locator(".sessions li")
    expect(rows).to_contain_text(["From another host", "Plans", "Subagent", "Fork"])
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


def test_queueing_stopping_refusing_and_changing_permissions(own_page, own_client):
    page, log = own_page, transcript(own_page)
    say(page, "ask; partial Going on; hang")
    button(log, "Refuse").click()
    expect(log).to_contain_text("refused")
    say(page, "say Never said", "Alt+Enter")
    expect(log).to_contain_text("A prompt is queued")
    button(page, "Stop").click()
    expect(log.get_by_text("Stopped")).to_have_count(2)
    expect(log.locator(".markdown")).to_have_text(["refused", "Going on"])

    pick(page, "Permissions", "Workspace write")
    expect(page.get_by_title("Permissions")).to_contain_text("Workspace write")
    permissions = own_client.get_session(session_in(page)).permissions
    assert permissions.sandbox == v1.SANDBOX_MODE_WORKSPACE_WRITE


@pytest.mark.engines("codex")
def test_another_engine_starts_a_new_session_and_this_one_runs_on(page, client, workspace):
    running = client.create_session(engine="fake", cwd=workspace).id
    turn = client.prompt(running, "hang")
    visit(page, "session", running)
    expect(row(page, running)).to_contain_text("Working")
    editor(page).fill("Half a thought")

    pick(page, "Engine", "Codex")

    expect(page.get_by_role("heading", name="New session")).to_be_visible()
    expect(page.get_by_title("Engine")).to_contain_text("Codex")
    expect(page.get_by_label("Workspace", exact=True)).to_have_value(str(workspace))
    expect(editor(page)).to_have_value("Half a thought")
    assert client.get_session(running).running_turn_id == turn.id


def test_bad_input_is_explained_and_nothing_typed_is_lost(own_page, own_system):
    page, alert = own_page, own_page.get_by_role("alert")
    page.get_by_label("Workspace", exact=True).fill("no-such-folder")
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
    page.get_by_title("Engine").click()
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
    expect(page.get_by_title("Model")).to_contain_text("completions/gpt-4.1")
    expect(page.get_by_title("Engine")).to_have_count(0)

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Default engine").select_option("codex")
    page.get_by_role("link", name="New session").click()
    expect(page.locator(".composer .callout")).to_contain_text(problem.fix)
