"""Chromium, and the console as a person starts and uses it."""

import re
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.cli.harness import Cli
from tests.support import eventually
from tests.tools import find_chromium

# Imitating a graphics card costs more than the page does, and so does a process for each tab.
_THRIFT = ["--disable-gpu", "--disable-software-rasterizer", "--process-per-site"]


@contextmanager
def chromium():
    """Playwright runs an event loop on this thread meanwhile, so no async test can."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_THRIFT)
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
    page.goto(f"{page.url.partition('#')[0]}#/{'/'.join(place)}")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def editor(page):
    return page.get_by_role("textbox", name="Prompt")


def say(page, text, key="Enter"):
    """Types a prompt, and waits until the router has it."""
    editor(page).fill(text)
    editor(page).press(key)
    page.wait_for_selector(".editor textarea:placeholder-shown:not([readonly])")


def pick(scope, picker, choice):
    scope.get_by_title(picker, exact=True).click()
    scope.get_by_role("menuitemradio", name=choice).first.click()


def transcript(page):
    return page.get_by_role("log")


def session_in(page):
    return page.url.rpartition("/")[2]


def row(page, session_id):
    """A session in the sidebar."""
    return page.locator(f".sessions li:has(a[href$='{session_id}'])")
