"""The page says only what is so."""

import math
import re

import pytest
from playwright.sync_api import expect

from omniloop.testing import Fail, Gate, Reply, Shell, Tokens, ToolCall, WriteFile
from tests.console.browser import (
    button,
    chip,
    console,
    editor,
    open_session,
    pick,
    say,
    session_in,
    transcript,
)
from tests.e2e.test_subagents import DELEGATE


def test_a_running_turn_shows_what_holds_and_what_is_pending(own_page, own_client):
    page, permissions = own_page, chip(own_page, "Permissions")
    session_id = open_session(page, own_client, sandbox="workspace-write")
    say(page, "partial Going; hang")
    expect(page.locator(".markdown")).to_have_text("Going")

    pick(page, "Permissions", "Read-only")
    pick(page, "Model", "completions/")
    expect(chip(page, "Model")).to_have_text("Model: Own loginnext turn: completions/gpt-4.1")
    page.reload()

    expect(permissions).to_have_text("Permissions: Workspace writenext turn: Read-only")
    own_client.cancel(session_id)
    expect(permissions).to_have_text("Permissions: Read-only")


def test_a_default_model_without_its_key_is_not_swapped(own_page, own_client, own_system):
    page, key = own_page, own_system.home / "keys" / "completions"
    own_client.update_settings(default_model="completions/gpt-4.1")
    key.rename(key.with_suffix(".away"))
    try:
        page.reload()
        expect(page.locator(".composer .callout")).to_contain_text(
            re.compile(f"gpt-4.1 cannot be used.*{key}")
        )
        editor(page).fill("say Hello")
        editor(page).press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Pick another model")
        assert list(own_client.list_sessions()) == []
    finally:
        key.with_suffix(".away").rename(key)

    expect(page.locator(".composer > .callout")).to_be_hidden()
    editor(page).press("Enter")
    expect(page.locator(".markdown")).to_have_text("Hello")


def test_a_refused_key_is_named_and_the_prompt_can_be_sent_again(own_page, own_client, own_system):
    page, failure = own_page, own_page.locator(".failure")
    open_session(page, own_client, model="completions/gpt-4.1")
    say(page, "fail AUTH")
    expect(failure).to_contain_text(f"The key is the file {own_system.home}/keys/completions.")

    button(failure, "Send again").click()

    expect(failure).to_have_count(2)
    expect(button(failure, "Send again")).to_have_count(1)
    button(failure, "Edit").click()
    expect(editor(page)).to_have_value("fail AUTH")


def test_a_to_do_list_has_its_real_states(own_page):
    page = own_page
    say(page, "todo pending pending pending; todo completed in_progress pending; say Later")

    expect(page.locator(".checklist")).to_contain_text("1 of 3 done")
    states = page.locator(".checklist").get_by_role("img")
    assert [it.get_attribute("aria-label") for it in states.all()] == [
        "Done",
        "In progress",
        "To do",
    ]
    expect(transcript(page).locator(".notice")).to_have_count(0)


@pytest.mark.engines("pi")
def test_efforts_cost_and_context_are_those_of_the_model(page, client, model, workspace, phrase):
    options = {"engine": "pi", "cwd": workspace, "reasoning_effort": "max"}
    open_session(page, client, model="completions/gpt-4.1", **options)
    expect(chip(page, "Model")).to_have_text("Model: completions/gpt-4.1")
    chip(page, "Model").click()
    expect(page.get_by_role("menuitemradio", name="Low")).to_be_disabled()
    page.get_by_role("menuitemradio", name="responses/").click()
    expect(chip(page, "Model")).to_have_text("Model: responses/gpt-5.5 · Very high")

    script = model.on(phrase, Reply("Done", usage=Tokens(input=200_000, output=10_000)))
    say(page, phrase)

    expect(page.locator(".turn-end")).to_be_visible()
    assert script.requests[0].body["reasoning"]["effort"] == "xhigh"
    window = next(m for m in client.list_models() if "gpt-5.5" in m.id).description.context_window
    cost = client.get_session(session_in(page)).usage.cost_usd
    expect(page.locator(".meters")).to_have_text(
        f"Cost: ${cost:.2f}Context: {math.ceil(21_000_000 / window)}% of {window:,} tokens"
    )


@pytest.mark.engines("codex", "pi")
def test_a_hand_off_at_a_limit_suggests_what_works(page, client, model, workspace, phrase):
    model.on(phrase, Fail(429, "No credit", code="insufficient_quota"))
    open_session(page, client, engine="codex", cwd=workspace, model="anthropic/claude-sonnet-4-5")
    dialog = page.get_by_role("dialog")
    say(page, phrase)

    button(transcript(page), "Hand off").click()
    pick(dialog, "Engine", "Pi")

    expect(chip(dialog, "Model")).to_contain_text("responses/gpt-5.5")
    expect(dialog.locator(".callout")).to_have_count(0)
    pick(dialog, "Model", "anthropic/")
    expect(dialog.locator(".callout")).to_contain_text("has just refused")
    pick(dialog, "Model", "own login")
    expect(dialog.locator(".callout")).to_contain_text("Pi has no key and no login")


def test_a_refused_edit_shows_its_diff_and_is_not_called_failed(
    page, system, client, model, engine, workspace, phrase
):
    model.on(phrase, WriteFile(workspace / "new.txt", "A line\n"), "As you wish")
    open_session(
        page, client, engine=engine, cwd=workspace, model=system.model_for(engine), approvals="ask"
    )
    log = transcript(page)
    say(page, phrase)

    expect(log.locator(".interaction .added")).to_have_text("+A line")
    expect(log.locator(".tool summary")).to_contain_text("Waits for an answer")
    button(log, "Refuse").click()

    expect(log.locator(".turn-end")).to_be_visible()
    expect(log.locator(".tool summary")).to_contain_text("Refused")
    expect(log).not_to_contain_text(re.compile("Failed|tool_use_error"))


@pytest.mark.engines("codex")
def test_a_delete_and_a_rename_are_called_so(page, client, model, workspace, phrase):
    (workspace / "old").write_text("one\n")
    (workspace / "gone").write_text("two\n")
    patches = [
        "Delete File: gone",
        "Update File: old\n*** Move to: new\n@@\n-one\n+1",
        "Add File: more\n+3",
    ]
    calls = [
        Shell(f"apply_patch <<'E'\n*** Begin Patch\n*** {it}\n*** End Patch\nE") for it in patches
    ]
    model.on(phrase, *calls, "Done")
    open_session(
        page,
        client,
        engine="codex",
        cwd=workspace,
        model="responses/gpt-5.5",
        sandbox="workspace-write",
    )

    say(page, phrase)

    expect(page.locator(".tool summary b")).to_have_text(["Delete", "Rename", "Create"])
    expect(page.locator(".diff .path")).to_have_text(["gone", "old → new", "more"])


@pytest.mark.engines("claude-code")
def test_to_dos_errors_and_a_waiting_subagent_on_claude_code(
    page, system, client, model, workspace, phrase
):
    gate, task = Gate(), f"{phrase} subtask"
    todo = ToolCall("TaskCreate", {"subject": "Write tests", "description": "All"})
    model.on(
        f"{phrase} go", todo, ToolCall("Read", {}), *DELEGATE["claude-code"](task), "Sent", "Heard"
    )
    model.on(task, Reply(gate, Shell("touch outside", escalate=True)), "Refused")
    options = {"cwd": workspace, "model": system.model_for("claude-code"), "approvals": "ask"}
    open_session(page, client, engine="claude-code", **options)
    log = transcript(page)

    say(page, f"{phrase} go")
    expect(log.locator(".turn-end")).to_be_visible()
    expect(page.locator(".checklist")).to_contain_text("0 of 1 done")
    expect(log.locator(".tool .check-icon")).to_have_count(0)
    expect(log).to_contain_text("InputValidationError")
    expect(log).not_to_contain_text("tool_use_error")
    gate.open()

    expect(log.locator(".subagent")).to_contain_text("Needs you")
    page.locator(".composer .subagent").click()
    button(page, "Refuse").click()
    expect(page).not_to_have_title(re.compile("Needs you"))


@pytest.mark.engines("pi")
def test_a_first_route_is_set_up(start_system, open_tab, model, phrase):
    system = start_system(["pi"])
    (system.home / "omniloop.toml").write_text("# Mine\n")
    with system.client() as client, console(system) as link:
        client.update_settings(default_engine="pi")
        page = open_tab(link)
        dialog = page.get_by_role("dialog")
        expect(page.locator(".composer .callout")).to_contain_text("There is no model to use")

        button(page, "Set up a provider").click()
        dialog.get_by_label("Provider").select_option("deepseek")
        dialog.get_by_label("Address").fill(model.base_url("openai-completions"))
        button(dialog, "Try and save").click()
        expect(dialog.get_by_role("alert")).to_contain_text("Give the provider's key")
        dialog.get_by_label("Key").fill(" sk-made-up-key ")
        button(dialog, "Try and save").click()
        expect(chip(page, "Model")).to_contain_text("deepseek/deepseek-flash")
        script = model.on(phrase, "Hello")
        say(page, phrase)

        expect(page.locator(".markdown")).to_have_text("Hello")
        assert script.requests[0].key == "sk-made-up-key"
        assert "made-up" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
