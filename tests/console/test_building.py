"""Hand-offs, limits, MCP servers and host tools."""

import pytest
from playwright.sync_api import expect

from omniloop import v1
from omniloop.testing import Fail, Shell
from tests.console.browser import (
    button,
    console,
    pick,
    row,
    say,
    session_in,
    transcript,
    visit,
)


@pytest.mark.engines("codex", "pi")
def test_a_usage_limit_offers_a_hand_off_and_a_turn_can_be_capped(
    page, client, model, phrase, workspace
):
    model.on(f"{phrase} first", Fail(429, "No credit", code="insufficient_quota"))
    script = model.on(f"{phrase} second", Shell("true"))
    source = client.create_session(engine="codex", cwd=workspace, model="responses/gpt-5.5").id
    log, dialog = transcript(page), page.get_by_role("dialog")
    visit(page, "session", source)
    say(page, f"{phrase} first")

    button(log, "Hand off").click()
    pick(dialog, "Engine", "Pi")
    pick(dialog, "Model", "completions/")
    button(dialog, "Hand off").click()

    expect(log).to_contain_text("Handed off from CodexMessages passed on1")
    session = client.get_session(session_in(page))
    assert (session.engine, session.model) == ("pi", "completions/gpt-4.1")
    expect(row(page, session.id)).to_contain_text("Hand-off")
    pick(page, "Limits and tools", "10")
    say(page, f"{phrase} second")
    expect(log).to_contain_text("Stopped at its limit of model calls")
    assert len(script.requests) == 10
    assert f"{phrase} first" in script.requests[0].user_text


def test_a_person_can_answer_a_host_tool(own_page, own_client):
    page, log = own_page, transcript(own_page)
    session = own_client.create_session(cwd="/", tools=[v1.HostTool(name="lookup")])
    visit(page, "session", session.id)
    turn = own_client.prompt(session.id, "call lookup; hang")
    expect(log).to_contain_text("lookup waits for its result")

    log.get_by_role("textbox").fill("<b>Found</b>")
    log.get_by_role("textbox").press("Enter")

    expect(log.locator(".markdown")).to_have_text("<b>Found</b>")
    own_client.cancel(session.id, turn_id=turn.id)


@pytest.mark.engines("codex")
def test_a_typed_result_is_shown_with_its_correction(page, client, model, phrase, workspace):
    model.on(phrase, "Forty-two", "42")
    session = client.create_session(engine="codex", cwd=workspace, model="responses/gpt-5.5")
    client.prompt(session.id, phrase, result_schema=int)
    visit(page, "session", session.id)

    transcript(page).get_by_text("Checked result").click()

    expect(transcript(page).locator(".code code")).to_have_text("42")
    expect(transcript(page)).to_contain_text("Correction from omniloop")


@pytest.mark.engines("pi")
def test_a_new_session_can_have_mcp_servers(start_system, open_tab):
    servers = '[mcp_servers.notes]\ncommand = ["no-such-program"]'
    system = start_system(["pi"], servers)
    with system.client() as client, console(system) as link:
        client.update_settings(default_engine="pi", default_model=system.model_for("pi"))
        page = open_tab(link)

        pick(page, "Limits and tools", "On")
        page.reload()
        say(page, "Hello")

        expect(transcript(page)).to_contain_text("An MCP server is unavailable")
        assert client.get_session(session_in(page)).mcp_servers == ["notes"]
