"""Themes, languages, phones and the keyboard."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from omniloop import console
from tests.console.browser import button, editor, say, session_in, transcript, visit

pytestmark = pytest.mark.xdist_group("console")

SCRIPTS = Path(console.__file__).with_name("static") / "js"
STRING = r'("(?:[^"\\]|\\.)*")'
CUT_OFF = """() => [...document.querySelectorAll("main :is(button, input, select, textarea, p)")]
    .filter((each) => each.getBoundingClientRect().right > innerWidth)
    .map((each) => each.outerHTML)"""


def test_every_phrase_has_its_chinese(own_page):
    code = "".join(path.read_text() for path in SCRIPTS.rglob("*.js"))
    used = {json.loads(phrase) for phrase in re.findall(rf"\bt\(\s*{STRING}", code)}
    chinese = own_page.evaluate("import('/static/js/chinese.js').then((all) => all.CHINESE)")
    assert set(chinese) == used
    for english, translation in chinese.items():
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", translation))


def test_the_theme_and_the_language_are_kept(own_page):
    page, body = own_page, own_page.locator("body")
    white = "rgb(255, 255, 255)"
    expect(body).to_have_css("background-color", white)
    page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", white)

    visit(page, "settings")
    page.get_by_label("Theme").select_option("light")
    page.get_by_label("Language").select_option("简体中文")
    expect(page.get_by_role("heading", name="设置")).to_be_visible()
    page.reload()
    expect(page.get_by_role("link", name="新建会话")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(body).to_have_css("background-color", white)


def test_everything_fits_a_phone(own_page):
    page = own_page
    page.set_viewport_size({"width": 360, "height": 700})
    say(page, f"say {'long' * 100}; ask")
    expect(button(page, "Allow")).to_be_in_viewport(ratio=1)
    assert page.evaluate(CUT_OFF) == []
    for screen in ("Compare", "Settings", "New session"):
        button(page, "Sessions").click()
        page.get_by_role("link", name=screen).click()
        expect(page.get_by_role("heading", name=screen, exact=True)).to_be_visible()
        expect(page.get_by_role("navigation")).to_be_hidden()
        assert page.evaluate(CUT_OFF) == []


def test_the_keyboard_is_enough(own_page, own_client):
    page, keys = own_page, own_page.keyboard
    older = own_client.create_session(cwd="/", title="Older").id

    def reach(target, key):
        expect(target).to_be_visible()
        for _ in range(20):
            keys.press(key)
            if target.evaluate("each => each === document.activeElement"):
                return
        pytest.fail(f"{key} does not reach {target}")

    expect(editor(page)).to_be_focused()
    reach(page.get_by_title("Permissions"), "Tab")
    keys.press("Enter")
    expect(page.get_by_role("menuitemradio", name="Read-only")).to_be_focused()
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.get_by_title("Permissions")).to_be_focused()
    expect(page.get_by_title("Permissions")).to_contain_text("Workspace write")

    reach(editor(page), "Shift+Tab")
    keys.type("ask;")
    keys.press("Shift+Enter")
    editor(page).dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    keys.type("say Done")
    keys.press("Enter")
    reach(button(page, "Allow"), "Shift+Tab")
    keys.press("Enter")
    expect(transcript(page).locator(".markdown")).to_have_text(["allowed", "Done"])
    expect(editor(page)).to_be_focused()

    reach(page.locator(".sessions [aria-current=page]"), "Shift+Tab")
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(page.get_by_role("heading", name="Older")).to_be_visible()
    assert session_in(page) == older
