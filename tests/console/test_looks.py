"""Themes, languages, phones and the keyboard."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from omniloop import console
from tests.console.browser import (
    button,
    chip,
    editor,
    session_in,
    transcript,
    visit,
)

SCRIPTS = Path(console.__file__).with_name("static") / "js"
STRING = r'("(?:[^"\\]|\\.)*")'
AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .flatMap(({ id, nodes }) => nodes.map((it) => `${id}: ${it.html} ${it.failureSummary}`))"""
# What is `clipped` is a person's or a model's own text, which may be of any length.
CUT_OFF = """() => [...document.querySelectorAll("body, body *")]
    .filter((it) => it.checkVisibility() && !it.closest(".clipped, .unseen, .lanes, svg, option"))
    .filter((it) => it.getBoundingClientRect().right > innerWidth + 1 || (
        it.matches("body, button, button *, label, h1, h2, .status, .badge, .scroller")
        && it.clientWidth && it.scrollWidth > it.clientWidth + 1))
    .map((it) => it.outerHTML.slice(0, 200))"""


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

    visit(page, "settings")
    page.get_by_label("Theme").select_option("dark")
    page.get_by_label("Language").select_option("简体中文")
    expect(page.get_by_role("heading", name="设置")).to_be_visible()
    page.reload()
    expect(page.get_by_role("link", name="新建会话")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(body).not_to_have_css("background-color", white)


@pytest.mark.parametrize(
    ("language", "theme", "width"),
    [("en", "light", 1280), ("zh-CN", "dark", 1280), ("en", "dark", 320), ("zh-CN", "light", 320)],
)
def test_every_screen_fits_and_passes_axe(
    own_page, own_client, workspace, tmp_path, language, theme, width
):
    page = own_page
    (tmp_path / "out").write_text("".join(f"\x1b[3{code}mA colour\n" for code in range(8)))
    options = {"sandbox": "danger-full-access", "approvals": "ask", "model": "completions/gpt-4.1"}
    labels = {"console/comparison": "one", "console/check": "false"}
    done = own_client.create_session(cwd=workspace, worktree=True, labels=labels, **options).id
    steps = (
        f"say {'long' * 100}; subagent; todo completed in_progress pending; print {tmp_path}/out"
    )
    own_client.prompt(done, f"{steps}; sh echo {'wide' * 50} > new; fail QUOTA").result()
    busy = own_client.create_session(cwd=workspace, **options).id
    own_client.prompt(busy, "question")
    own_client.prompt(busy, "say Queued")
    own_client.update_session(busy, sandbox="read-only")
    page.set_viewport_size({"width": width, "height": 720})
    page.evaluate(
        "(it) => Object.assign(localStorage, it) && null", {"language": language, "theme": theme}
    )
    page.reload()
    page.evaluate(f"() => {{ {AXE.read_text()} }}")

    def check(selector):
        expect(page.locator(selector).first).to_be_visible()
        assert page.evaluate(CUT_OFF) == [], selector
        assert page.evaluate(VIOLATIONS) == [], selector

    editor_box = page.locator("#prompt")
    editor_box.fill("/")
    check("[role=listbox]")
    editor_box.fill("")
    page.locator(".pickers .chip").nth(2).click()
    check(":popover-open")
    page.keyboard.press("Escape")
    page.locator(".workspace > button").first.click()
    check("dialog .folders li + li")
    page.keyboard.press("Escape")
    for place, selector in (
        (["settings"], ".health"),
        (["compare"], ".entrant"),
        (["compare", f"{done},{busy}"], ".check"),
        (["session", busy], ".queued"),
        (["session", done], ".failure"),
    ):
        visit(page, *place)
        check(selector)
    page.locator("#open-changes").click()
    page.locator(".changes .added button").click()
    check(".comment")
    if width < 760:
        page.locator("#open-drawer").click()
        expect(page.locator(".sessions a").first).to_be_in_viewport(ratio=1)
        assert page.evaluate(CUT_OFF) == []


def test_the_keyboard_is_enough(own_page, own_client):
    page, keys = own_page, own_page.keyboard
    older = own_client.create_session(cwd="/", title="Older").id

    def reach(target, key):
        expect(target).to_be_visible()
        for _ in range(30):
            keys.press(key)
            if target.evaluate("each => each === document.activeElement"):
                return
        pytest.fail(f"{key} does not reach {target}")

    expect(editor(page)).to_be_focused()
    reach(chip(page, "Permissions"), "Tab")
    keys.press("Enter")
    expect(page.get_by_role("menuitemradio", name="Read-only")).to_be_focused()
    keys.press("ArrowDown")
    keys.press("Enter")
    expect(chip(page, "Permissions")).to_be_focused()
    expect(chip(page, "Permissions")).to_contain_text("Workspace write")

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
    keys.press("End")
    keys.press("Enter")
    expect(page.get_by_role("heading", name="Older")).to_be_visible()
    assert session_in(page) == older
