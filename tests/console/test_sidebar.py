"""The list of sessions, and how a session that needs its user says so."""

import re

from playwright.sync_api import expect

from omniloop import v1
from tests.console.browser import (
    button,
    pick,
    row,
    visit,
)
from tests.support import eventually

NOTE_NOTIFICATIONS = """() => {
    window.notified = [];
    window.Notification = class {
        static permission = "granted";
        constructor(title, { body }) { notified.push(`${title}: ${body}`); window.last = this; }
    };
}"""


def test_an_old_session_that_waits_stays_on_top(own_page, own_client):
    page, rows = own_page, own_page.locator(".sessions a")
    waiting = own_client.create_session(cwd="/", title="Waits", approvals="ask").id
    running = own_client.create_session(cwd="/", title="Runs").id
    next(e for e in own_client.prompt(waiting, "ask") if e.HasField("interaction_requested"))
    next(e for e in own_client.prompt(running, "partial On; hang") if e.HasField("chunk"))
    for number in range(60):
        session = v1.Session(import_id=f"{waiting} {number}", engine="fake", title=f"Idle {number}")
        session.cwd = "/usr" if number % 2 else "/var"
        own_client.import_session(session, [])

    page.reload()

    expect(page.locator(".sessions h2")).to_have_text(["Needs you", "Working", "usr", "var"])
    expect(rows).to_contain_text(["Waits", "Runs", "Idle 59", "Idle 57", "Idle 58"])
    expect(rows).to_have_count(52)
    expect(page).to_have_title("(1) Needs you · New session · omniloop")
    button(page, "Show older").focus()
    page.keyboard.press("Enter")
    expect(rows).to_have_count(62)
    expect(rows.filter(has_text="Idle 9")).to_be_focused()


def test_the_router_searches_and_filters(own_page, own_client):
    page, titles = own_page, own_page.locator(".sessions a > span")
    for title, steps in (
        ("Billing", "say The invoices are late"),
        ("Broken", "fail"),
        ("Old", "say Hi"),
    ):
        session_id = own_client.create_session(cwd="/", title=title).id
        own_client.prompt(session_id, steps).result()
    visit(page, "session", session_id)
    button(page, "Archive").click()
    expect(titles).to_have_text(["Broken", "Billing"])

    page.get_by_role("searchbox").fill("INVOICE")
    expect(titles).to_have_text(["Billing"])
    own_client.prompt(
        own_client.create_session(cwd="/", title="Later").id, "say An invoice"
    ).result()
    expect(titles).to_have_text(["Later", "Billing"])
    pick(page, "Filters", "Failed")
    expect(page.locator(".sessions")).to_have_text("None matches.")
    page.get_by_role("searchbox").fill("")
    expect(titles).to_have_text(["Broken"])
    pick(page, "Filters", "Archived")
    expect(titles).to_have_text(["Old"])


def test_a_notification_leads_to_the_session_that_waits(own_page, own_client):
    page = own_page
    session_id = own_client.create_session(cwd="/", title="Deploy", approvals="ask").id
    expect(row(page, session_id)).to_be_visible()
    page.evaluate(NOTE_NOTIFICATIONS)

    own_client.prompt(session_id, "ask")

    expect(page).to_have_title(re.compile(r"^\(1\)"))
    assert page.evaluate("notified") == ["Deploy: Needs you"]
    page.evaluate("last.onclick(), document.hasFocus = () => false, null")
    button(page, "Allow").click()
    expect(page).to_have_title("Deploy · omniloop")
    eventually(lambda: page.evaluate("notified")[1:] == ["Deploy: Its turn has ended"])
