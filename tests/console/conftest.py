from contextlib import closing

import pytest
from playwright.sync_api import expect

from omniloop.testing import LocalSystem
from tests.console.browser import chromium, console
from tests.systems import fake_config
from tests.tools import NO_CHROMIUM, find_chromium

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        pytest.skip(NO_CHROMIUM)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def profile(browser):
    """One set of cookies, as in a person's browser. Spinners stand still, which saves the CPU."""
    with closing(browser.new_context(reduced_motion="reduce", locale="en-GB")) as profile:
        profile.set_default_timeout(TIMEOUT_MS)
        yield profile


@pytest.fixture(scope="package")
def link(system):
    """Of the console on the shared system."""
    with console(system) as link:
        yield link


@pytest.fixture(scope="package")
def own_system(tmp_path_factory, model):
    """Only the fake engine runs. Tests may restart its router and change its settings."""
    with LocalSystem(tmp_path_factory.mktemp("console"), model, ["fake"], fake_config()) as system:
        yield system


@pytest.fixture(scope="package")
def own_link(own_system):
    with console(own_system) as link:
        yield link


@pytest.fixture
def own_client(own_system):
    with own_system.client() as client:
        client.update_settings(default_engine="fake", default_model="", show_engine_picker=True)
        yield client
        for session in list(client.list_sessions())[::-1]:
            if any(each.id == session.id for each in client.list_sessions()):
                client.delete_session(session.id)


@pytest.fixture
def open_tab(profile):
    """Opens tabs. The test fails if one throws, breaks its CSP or asks another origin."""
    faults = []

    def open_tab(link):
        origin = link.partition("?")[0]
        page = profile.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(origin) or faults.append(r.url))
        page.goto(link)
        return page

    yield open_tab
    for page in profile.pages:
        page.evaluate("localStorage.clear()")
        page.close()
    assert faults == []


@pytest.fixture
def page(open_tab, link, client, workspace):
    """A tab on the shared system. The sessions that it makes in `workspace` are deleted after."""
    yield open_tab(link)
    for session in list(client.list_sessions()):
        if session.cwd.startswith(str(workspace)):
            client.delete_session(session.id)


@pytest.fixture
def own_page(open_tab, own_link, own_client):
    return open_tab(own_link)
