"""Nothing that a person has typed or chosen is lost."""

import re

import pytest
from playwright.sync_api import expect

from omniloop import v1
from omniloop.testing import Gate, Reply
from tests.console.browser import (
    button,
    chip,
    editor,
    folder_field,
    open_session,
    paste,
    pick,
    row,
    say,
    session_in,
    transcript,
    visit,
)
from tests.driver_harness import PNG
from tests.support import text_of

SLOW_CALLS = """(ending) => {
    const send = fetch, released = new Promise((resolve) => (window.release = resolve));
    window.fetch = async (url, options) => {
        if (url.endsWith(ending)) await released;
        return send(url, options);
    };
}"""


def test_the_choices_for_a_new_session_outlive_a_reload(own_page, own_client, workspace):
    page = own_page
    pick(page, "Model", "completions/")
    pick(page, "Permissions", "Workspace write")
    pick(page, "Limits and tools", "50")
    folder_field(page).fill(str(workspace))
    editor(page).fill("say Hello")

    page.reload()
    editor(page).press("Enter")

    expect(page.locator(".turn-end")).to_be_visible()
    session = own_client.get_session(session_in(page))
    assert (session.cwd, session.model) == (str(workspace), "completions/gpt-4.1")
    assert session.permissions.sandbox == v1.SANDBOX_MODE_WORKSPACE_WRITE
    expect(chip(page, "Limits and tools")).to_contain_text("1")
    visit(page)
    expect(chip(page, "Permissions")).to_contain_text("Read-only")


def test_stop_gives_back_what_was_steered_and_queued(own_page, tmp_path):
    page, log = own_page, transcript(own_page)
    say(page, f"partial One; wait {tmp_path}/go; say Two; partial Three; hang")
    expect(log.locator(".markdown")).to_have_text(["One"])
    say(page, "Heard in time")
    (tmp_path / "go").touch()
    expect(log.locator(".markdown")).to_have_text(["OneTwo", "Three"])
    say(page, "Steered too late")
    say(page, "say Queued", "Alt+Enter")
    expect(log.locator(".queued")).to_contain_text("say Queued")
    editor(page).fill("Half typed")

    button(page, "Stop").click()

    expect(editor(page)).to_have_value("Steered too late\n\nsay Queued\n\nHalf typed")
    expect(log.locator(".prompt small")).to_have_text(["Steering", re.compile("may not have read")])
    expect(log.locator(".withdrawn")).to_have_count(1)
    expect(log.locator(".turn-end")).to_have_count(1)


def test_a_queued_prompt_is_shown_edited_and_withdrawn_at_once(own_page, own_client):
    page, queued = own_page, own_page.locator(".queued")
    session_id = open_session(page, own_client)
    running = own_client.prompt(session_id, "hang")
    long = f"say {'word ' * 400}end"
    own_client.prompt(session_id, long, images=[PNG])
    own_client.prompt(session_id, "say Unwanted")
    expect(queued.locator("p")).to_have_text([long, "say Unwanted"])

    button(queued.last, "Withdraw").click()
    expect(queued).to_have_count(1)
    button(queued, "Edit").click()

    expect(queued).to_have_count(0)
    expect(editor(page)).to_have_value(long)
    expect(page.locator(".thumbnails img")).to_have_count(1)
    assert own_client.get_session(session_id).running_turn_id == running.id


@pytest.mark.engines("codex")
def test_another_engine_takes_neither_the_new_draft_nor_any_trust(page, client, workspace):
    editor(page).fill("For a new session")
    trusting = {"sandbox": "danger-full-access", "trust_workspace": True}
    running = open_session(page, client, engine="fake", cwd=workspace, **trusting)
    turn = client.prompt(running, "hang")
    editor(page).fill("Half a thought")

    pick(page, "Engine", "Codex")

    expect(page.get_by_role("heading", name="New session")).to_be_visible()
    expect(chip(page, "Engine")).to_contain_text("Codex")
    expect(folder_field(page)).to_have_value(str(workspace))
    expect(editor(page)).to_have_value("Half a thought")
    expect(chip(page, "Permissions").locator(":not(.warning).with-icon")).to_have_text("Read-only")
    visit(page)
    expect(editor(page)).to_have_value("For a new session")
    expect(chip(page, "Permissions").locator(":not(.warning).with-icon")).to_have_text("Read-only")
    expect(chip(page, "Engine")).not_to_contain_text("Codex")
    assert client.get_session(running).running_turn_id == turn.id


def test_half_an_answer_outlives_a_switch_and_a_reload(own_page, own_client):
    page, log = own_page, transcript(own_page)
    say(page, "question; ask")
    asking = session_in(page)
    log.get_by_label("Blue").check()
    log.get_by_label("Your own answer").last.fill("Yes, but")

    open_session(page, own_client)
    page.reload()
    row(page, asking).click()
    button(log, "Answer").click()

    expect(log.locator(".items > .markdown")).to_have_text("Blue|Yes, but")
    log.get_by_label("Why you refuse").fill("Not today")
    page.reload()
    log.get_by_label("Why you refuse").press("Enter")
    expect(log.locator(".resolved").last).to_contain_text("Refusedrun · Not today")


def test_keys_straight_after_enter_go_to_the_same_session(own_page, own_client):
    page = own_page
    page.evaluate(SLOW_CALLS, "/v1/sessions")
    expect(editor(page)).to_be_focused()

    page.keyboard.type("say One\nsay Two\nsay Thr")
    expect(page.locator(".unsent p")).to_have_text(["say One", "say Two"])
    page.evaluate("release()")
    page.keyboard.type("ee")

    expect(page.locator(".markdown")).to_have_text(["One", "Two"])
    expect(editor(page)).to_have_value("say Three")
    assert [session.id for session in own_client.list_sessions()] == [session_in(page)]


def test_a_pasted_image_is_kept_beside_text_or_a_bad_file(own_page, own_client):
    page, images = own_page, own_page.locator(".thumbnails img")
    session_id = open_session(page, own_client)
    editor(page).focus()

    paste(page, ("notes.txt", b"text"), ("picture.png", PNG))
    expect(page.get_by_role("alert")).to_contain_text("notes.txt: The data is not a PNG")
    button(page, "Remove the image").click()
    expect(images).to_have_count(0)
    editor(page).focus()
    page.evaluate(SLOW_CALLS, "/v1/attachments")
    paste(page, ("picture.png", PNG), text="say Look")
    editor(page).press("Enter")
    page.evaluate("release()")

    expect(page.locator(".turn-end")).to_be_visible()
    prompt = next(own_client.list_messages(session_id))
    assert (text_of(prompt), prompt.content[1].image.size) == ("say Look", len(PNG))


def test_a_draft_goes_along_in_a_hand_off_whose_fork_says_that_it_is_one(own_page):
    page, dialog = own_page, own_page.get_by_role("dialog")
    say(page, "say One")
    expect(page.locator(".turn-end")).to_be_visible()
    say(page, "hang")
    editor(page).fill("Half a thought")

    button(page, "Hand off").click()
    expect(dialog).to_contain_text("A turn is still running")
    button(dialog, "Hand off").click()

    expect(transcript(page)).to_contain_text("Handed off from Fake")
    expect(editor(page)).to_have_value("Half a thought")
    button(page, "Fork here").click()
    expect(transcript(page)).to_contain_text("Forked, with the conversation")
    expect(transcript(page)).not_to_contain_text("Handed off")


@pytest.mark.parametrize("engine", ["codex", "in-process"])
def test_a_slash_does_what_was_meant(page, system, client, model, engine, workspace, phrase):
    pick(page, "Engine", {"codex": "Codex", "in-process": "DeepSeek"}[engine])
    pick(page, "Model", system.model_for(engine))
    folder_field(page).fill(str(workspace))
    page.evaluate(SLOW_CALLS, "/commands/preview")

    editor(page).press_sequentially("/comp\n")
    expect(page.locator(".completions")).to_contain_text("Loading")
    page.evaluate("release()")
    expect(editor(page)).to_have_value("/compact ")
    assert list(client.list_sessions(cwd=workspace)) == []

    gate = Gate()
    script = model.on(phrase, Reply("So far", gate), "A summary.")
    say(page, f"/etc/hosts is odd {phrase}")
    expect(transcript(page)).to_contain_text("So far")
    editor(page).fill("/compact")
    editor(page).press("Enter")
    expect(page.locator(".queued")).to_contain_text("/compact")
    gate.open()

    expect(page.locator(".turn-end")).to_have_count(2)
    assert len(list(client.list_sessions(cwd=workspace))) == 1
    assert not any("/compact" in request.messages[-1].text for request in script.requests)
