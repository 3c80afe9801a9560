"""What a person reads stays where it is, and looks as it was meant to."""

from playwright.sync_api import expect

from tests.console.browser import (
    button,
    open_session,
    say,
    transcript,
)

RUNS = """async (outputs) => {
    const { runsOf, terminalLines } = await import("/static/js/transcript/terminal.js");
    const marked = ({ text, classes }) => classes ? `[${classes}:${text}]` : text;
    const drawn = (line) => runsOf(line).map(marked).join("");
    return outputs.map((it) => terminalLines(it).map(drawn).join("\\n"));
}"""
TERMINAL = {
    "\x1b[1;31mFAIL\x1b(B\x1b[m one": "[red bold:FAIL] one",
    "\x1b[92mok\x1b[39m \x1b[4mu\x1b[24m.": "[green:ok] [underlined:u].",
    "\x1b[38;5;196ma\x1b[38;2;0;0;255mb\x1b[48;5;1mc": "[red:a][blue:bc]",
    "\x1b[38:2::0:200:0md": "[green:d]",
    "10%\b\b\b55%\b\b\b100%": "100%",
    "N\bNA\bAME": "NAME",
    "a long line\r\x1b[Kshort\r\nnext\r\n\r\n": "short\nnext",
    "12345\rab": "ab345",
    "one\ntwo\n\x1b[2A\x1b[2Kuno\n\x1b[2Kdos": "uno\ndos",
    "\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b[?25l\x07": "link",
    "cut off\x1b[3": "cut off",
    "a\x1b[999999999Cb\x1b[999999999B": f"a{' ' * 999}b",
    "x" * 5000 + "\n" + "y\b" * 50_000: "x" * 5000 + "\ny",
}


def test_terminal_output_is_what_a_terminal_would_show(own_page, tmp_path):
    page = own_page
    assert page.evaluate(RUNS, list(TERMINAL)) == list(TERMINAL.values())

    (tmp_path / "out").write_text("\x1b[31m<b>red</b>\x1b(B\x1b[m plain")
    say(page, f"print {tmp_path}/out")

    expect(page.locator(".output")).to_have_text("<b>red</b> plain")
    expect(page.locator(".output span")).to_have_css("color", "rgb(194, 43, 53)")


def test_an_opened_fold_stays_in_view_until_the_person_sends(own_page, own_client, tmp_path):
    page, log = own_page, transcript(own_page)
    (tmp_path / "out").write_text("".join(f"line {number}\n" for number in range(100)))
    session_id = open_session(page, own_client)
    many = ";".join(f"say Reply {number}" for number in range(30))
    say(page, f"{many}; print {tmp_path}/out; wait {tmp_path}/go; {many}; say The end")
    button(log, "Show all 100 lines").click()
    place = log.evaluate("box => box.scrollTop")

    (tmp_path / "go").touch()
    own_client.update_session(session_id, title="Renamed")

    expect(log.locator(".turn-end")).to_be_attached()
    expect(button(page, "Go to the end")).to_be_visible()
    expect(button(log, "Show fewer")).to_be_focused()
    assert log.evaluate("box => box.scrollTop") == place
    say(page, "say Newest")
    expect(log.locator(".markdown").last).to_have_text("Newest")
    expect(log.locator(".markdown").last).to_be_in_viewport()


def test_a_plan_to_review_is_drawn_with_its_task_list(own_page):
    asked = own_page.locator(".interaction")
    say(own_page, "question")

    expect(asked.get_by_role("heading", name="The plan")).to_be_visible()
    expect(asked.get_by_role("listitem")).to_have_text(["Look", "Mend"])
    expect(asked.get_by_role("checkbox", name="Done")).to_be_checked()
    expect(asked.get_by_role("checkbox", name="To do")).not_to_be_checked()
