"""Reloads, more tabs, restarts and long logs lose and repeat nothing."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from omniloop.testing import LocalSystem
from tests.cli.harness import Cli, configure
from tests.console.browser import (
    button,
    console,
    editor,
    open_session,
    pick,
    say,
    session_in,
    transcript,
    visit,
)
from tests.fake_engine import words


def test_a_reload_seven_tabs_and_a_router_restart_in_mid_turn(
    own_page, open_tab, own_link, own_system, own_client, tmp_path
):
    first, second = tmp_path / "first", tmp_path / "second"
    steps = f"say One; partial Two,; wait {first}; partial three,; wait {second}; stream 300 0.002"
    say(own_page, steps)
    expect(own_page.locator(".markdown")).to_have_text(["One", "Two,"])
    own_page.reload()
    tabs = [own_page, *(open_tab(own_link) for _ in range(6))]  # More than six connections' worth.
    for tab in tabs:
        visit(tab, "session", session_in(own_page))
        expect(tab.locator(".markdown")).to_have_text(["One", "Two,"])
    for tab in tabs[2:]:
        tab.close()

    own_system.kill("router")
    try:
        expect(own_page.get_by_role("status")).to_contain_text("Reconnecting")
        first.touch()
        editor(own_page).fill("say Later")
        editor(own_page).press("Alt+Enter")
        expect(own_page.locator(".unsent")).to_contain_text("once the connection is back")
        expect(own_page.locator(".status.busy")).to_have_count(0)
        tabs[1].reload()
        expect(tabs[1].locator(".sessions")).to_have_text("The sessions cannot be listed now.")
    finally:
        own_system.start("router")

    expect(own_page.get_by_role("status")).to_be_empty()
    for tab in tabs[:2]:
        expect(tab.locator(".markdown")).to_have_text(["One", "Two,three,"])
    expect(own_page.locator(".queued")).to_contain_text("say Later")
    second.touch()
    for tab in tabs[:2]:
        expect(tab.locator(".turn-end")).to_have_count(2)
        whole = "Two,three," + "".join(words(300))
        expect(tab.locator(".markdown")).to_have_text(["One", whole, "Later"])


def test_a_prompt_whose_receipt_was_lost_is_not_sent_twice(own_page, own_client):
    page = own_page
    session_id = open_session(page, own_client)
    editor(page).fill("hang")
    page.evaluate("""() => {
        const send = fetch;
        window.fetch = (url, options) =>
            send(url, options).then((it) => url.endsWith("/prompt") ? new Promise(() => {}) : it);
    }""")
    editor(page).press("Enter")
    next(e for e in own_client.watch(session_id, follow=True) if e.HasField("route_selected"))
    expect(page.locator(".unsent")).to_be_visible()

    page.reload()
    expect(button(page, "Stop")).to_be_visible()
    expect(page.locator(".unsent")).to_have_count(0)
    button(page, "Stop").click()

    expect(page.locator(".turn-end")).to_have_count(1)
    assert [message.source.kind for message in own_client.list_messages(session_id)] == ["user"]


def test_a_long_log_opens_at_its_end_and_scrolls_back_to_its_start(own_page, own_client):
    page, log, said = own_page, transcript(own_page), [f"Reply {n}." for n in range(130)]
    session_id = own_client.create_session(cwd="/").id
    own_client.prompt(session_id, ";".join(f"say {text}" for text in said)).result()

    visit(page, "session", session_id)
    expect(log.locator(".turn-end")).to_be_in_viewport()
    assert log.locator(".markdown").count() < len(said) / 2
    while button(log, "Show earlier").count():
        top = log.locator(".markdown").first.inner_text()
        log.evaluate("box => box.scrollTop = 0")
        expect(log.locator(".markdown").first).not_to_have_text(top)
        expect(log.get_by_text(top, exact=True)).to_be_in_viewport()
    expect(log.locator(".markdown")).to_have_text(said)

    own_client.prompt(session_id, "say News").result()
    news = log.get_by_text("News", exact=True)
    expect(news).to_be_attached()
    expect(news).not_to_be_in_viewport()
    button(page, "Go to the end").click()
    expect(news).to_be_in_viewport()


def test_a_restarted_console_asks_for_its_new_link(open_tab, own_system, own_client):
    with console(own_system) as link:
        page = open_tab(link)
        say(page, "partial Half; hang")
        expect(page.locator(".markdown")).to_have_text(["Half"])
    expect(page.get_by_role("status")).to_contain_text("turns can go on")

    with console(own_system, "console", "--port", str(urlsplit(link).port)) as new_link:
        expect(page.get_by_role("status")).to_contain_text("Open the new link")
        open_tab(new_link)
        expect(page.get_by_role("status")).to_be_empty()
        button(page, "Stop").click()
        expect(page.locator(".turn-end")).to_contain_text("Stopped")
        expect(page.locator(".markdown")).to_have_text(["Half"])


def test_a_console_that_started_its_router_says_what_became_of_the_turn(open_tab, model, tmp_path):
    idle = LocalSystem(tmp_path / "idle", model)
    configure(Cli(idle, tmp_path), "fake")
    with console(idle) as link:
        page = open_tab(link)
        pick(page, "Engine", "Fake")
        say(page, "partial Half; hang")
        expect(page.locator(".markdown")).to_have_text(["Half"])
        session_id = session_in(page)

    expect(page.get_by_role("status")).to_contain_text("running turns stop too")
    expect(page.locator(".status.busy")).to_have_count(0)
    with console(idle) as link:
        page = open_tab(link)
        visit(page, "session", session_id)
        expect(page.locator(".failure")).to_contain_text("omniloop was stopped during this turn")


def test_fork_and_the_editor_come_back_with_their_engine(own_page, own_client, own_system):
    page = own_page
    say(page, "say One")
    expect(button(page, "Fork here")).to_be_visible()
    own_system.stop("fake")
    try:
        own_system.stop("router")
        own_system.start("router")
        page.reload()
        expect(page.locator(".composer .callout")).to_contain_text("is unavailable")
        expect(page.locator(".turn-end")).to_be_visible()
        expect(button(page, "Fork here")).to_be_hidden()
    finally:
        own_system.start("fake")

    expect(button(page, "Fork here")).to_be_visible()
    expect(page.locator(".composer .callout")).to_be_hidden()
