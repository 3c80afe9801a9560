"""The browsers, and the console as a person starts and uses it."""

import re
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.cli.harness import Cli
from tests.support import eventually
from tests.tools import find_chromium, find_firefox

# Imitating a graphics card costs more than the page does, and so does a process for each tab.
_PASTE = """(box, [files, text]) => {
    const clipboardData = new DataTransfer();
    for (const [name, data] of files)
        clipboardData.items.add(new File([new Uint8Array(data)], name));
    clipboardData.setData("text/plain", text);
    const event = Object.assign(new Event("paste", { cancelable: true }), { clipboardData });
    if (box.dispatchEvent(event) && text) document.execCommand("insertText", false, text);
}"""
_THRIFT = ["--disable-gpu", "--disable-software-rasterizer", "--process-per-site"]


@contextmanager
def chromium():
    """Playwright runs an event loop on this thread meanwhile, so no async test can."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_THRIFT)
        with closing(browser):
            yield browser


@contextmanager
def firefox():
    """Gives the machine's own Firefox, over WebDriver BiDi."""
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=find_firefox(),
            firefox_user_prefs={"ui.prefersReducedMotion": 1, "ui.primaryPointerCapabilities": 6},
        )
        with closing(browser):
            yield browser


@contextmanager
def console(system, *command):
    """Runs `omniloop console`, or another command that serves it, and gives its link."""
    with closing(Cli(system, system.root)) as cli:
        running = cli.start(*(command or ("console", "--port", "0")))
        running.expect("?token=")
        yield eventually(lambda: re.search(r"(http://\S+)\n", running.out))[1]
        running.process.terminate()
        running.wait()


def visit(page, *place):
    page.evaluate("hash => location.hash = hash", f"#/{'/'.join(place)}")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def editor(page):
    return page.get_by_role("textbox", name="Prompt")


def say(page, text, key="Enter"):
    """Types a prompt, and waits until the router has it."""
    editor(page).fill(text)
    editor(page).press(key)
    page.wait_for_selector("body:has(#prompt:placeholder-shown):not(:has(.unsent))")


def pick(scope, picker, choice):
    chip(scope, picker).click()
    scope.get_by_role("menuitemradio", name=choice).first.click()


def chip(scope, picker):
    return scope.locator(f'button.chip[title="{picker}"]')


def folder_field(page):
    return page.get_by_role("combobox", name="Workspace", exact=True)


def open_session(page, client, **options):
    """Makes a session, by default in the root folder, and shows it."""
    session = client.create_session(**{"cwd": "/", **options})
    visit(page, "session", session.id)
    page.wait_for_selector(f".sessions [aria-current=page][href$='{session.id}']")
    return session.id


def paste(page, *files, text=""):
    """Each file is a name and its bytes."""
    editor(page).evaluate(_PASTE, [[[name, list(data)] for name, data in files], text])


def transcript(page):
    return page.get_by_role("log")


def session_in(page):
    return page.evaluate("location.hash").rpartition("/")[2]


def row(page, session_id):
    """A session in the sidebar."""
    return page.locator(f".sessions li:has(a[href$='{session_id}'])")
