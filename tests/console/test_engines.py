"""The real engines, driven from the page."""

import re

import pytest
from playwright.sync_api import expect

from omniloop import v1
from omniloop.cli.demo import task
from omniloop.cli.demo.console_script import ConsoleScript
from omniloop.testing import Cut, Fail, Gate, LocalSystem, Reply, Shell, Text, ToolCall
from tests.console.browser import (
    button,
    chip,
    console,
    editor,
    folder_field,
    paste,
    pick,
    say,
    session_in,
    transcript,
    visit,
)
from tests.driver_harness import PNG
from tests.systems import ENGINES, ROUTES_OF

NAMES = {
    "in-process": "DeepSeek Harness",
    "claude-code": "Claude Code",
    "codex": "Codex",
    "pi": "Pi",
}
EVERY_ROUTE = ROUTES_OF["pi"]


@pytest.fixture
def repository(system, model, workspace, phrase):
    """The demo's, with the demo's model for `phrase`."""
    task.make_repository(workspace / "prices", system.env)
    model.on(phrase, ConsoleScript(workspace / "prices"))
    return workspace / "prices"


def set_up(page, system, engine, folder):
    pick(page, "Engine", re.compile(f"^{NAMES[engine]}"))
    pick(page, "Model", system.model_for(engine))
    folder_field(page).fill(f" {folder} ")


def test_a_turn_shows_tools_an_approval_and_a_diff(page, system, engine, repository, phrase):
    set_up(page, system, engine, repository)
    chip(page, "Model").click()
    offered = page.get_by_role("group", name="Model").get_by_role("menuitemradio")
    expect(offered).to_contain_text([*(f"{route}/" for route in EVERY_ROUTE), "own login"])
    expect(offered).to_have_count(len(EVERY_ROUTE) + 1)
    page.keyboard.press("Escape")

    say(page, phrase)
    log = transcript(page)
    expect(log.locator(".interaction")).to_contain_text("price.sh")
    expect(page.locator(".sessions [aria-current=page]")).to_contain_text("Needs you")
    assert not task.is_fixed(repository)
    button(page, "Allow").click()

    expect(log.locator(".turn-end")).to_contain_text(
        re.compile(r"Done.* s · 500 tokens in, 100 out")
    )
    assert task.is_fixed(repository)
    expect(log.locator(".route")).to_contain_text(
        f"{system.model_for(engine)} · {system.model.url}"
    )
    expect(log.locator(".tool").first).to_contain_text(
        re.compile("Run.*sh test.sh.*FAIL: 25%", re.DOTALL)
    )
    expect(log.locator(".diff .removed")).to_have_text([f"-{task.BUG}"])
    expect(log.locator(".diff .added")).to_have_text([f"+{task.FIX}"])
    expect(log.locator(".resolved")).to_contain_text("Allowed")
    expect(log.locator(".code .hljs-built_in")).to_have_text("echo")
    expect(log.get_by_role("cell")).to_have_text(["Before", "20", "After", "60"])
    live = log.inner_text()
    assert "where to look" not in live
    page.reload()
    expect(log).to_have_text(live, use_inner_text=True)
    log.get_by_text("Reasoning").click()
    expect(log).to_contain_text("where to look")


@pytest.mark.engines(*ENGINES)
def test_compare_runs_every_engine_at_once_in_worktrees(
    page, system, model, client, repository, phrase
):
    gate = Gate()
    model.on(f"{phrase} wait", Reply("Still going", gate))
    visit(page, "compare")
    for engine in client.list_engines():
        entrant = page.locator(f".entrant:has([data-engine='{engine.id}'])")
        if engine.id in ENGINES:
            pick(entrant, "Model", system.model_for(engine.id))
        else:
            entrant.get_by_role("checkbox").uncheck()
    folder_field(page).fill(str(repository))
    page.get_by_label("Check", exact=True).fill(task.TEST)

    say(page, phrase)
    expect(page.get_by_text("Check passed")).to_have_count(4)
    page.reload()

    for name in NAMES.values():
        lane = page.get_by_role("group", name=name, exact=True)
        expect(lane).to_contain_text("Files changed: 1 (+1 −1)")
        expect(lane.locator("header")).to_contain_text(
            re.compile(r"\d s.*\$0.00.*500 tokens in.*Workspace write")
        )
    assert not task.is_fixed(repository)
    sessions = [client.get_session(each) for each in session_in(page).split(",")]
    assert {s.permissions.sandbox for s in sessions} == {v1.SANDBOX_MODE_WORKSPACE_WRITE}
    button(lane, "Take this change").click()
    expect(lane).to_contain_text("Applied to")
    assert task.is_fixed(repository)

    say(page, f"{phrase} wait")
    expect(page.get_by_text("Still going")).to_have_count(4)
    button(page, "Stop").click()
    expect(page.get_by_text("Stopped")).to_have_count(4)


@pytest.mark.engines("pi")
def test_commands_images_questions_steering_retries_and_failures(
    page, system, model, workspace, phrase
):
    skill = workspace / ".agents" / "skills" / "haiku" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: haiku\ndescription: Writes a haiku\n---\nWrite a haiku.\n")
    set_up(page, system, "pi", workspace)
    log = transcript(page)

    editor(page).fill("/")
    expect(page.get_by_role("option", name="/compact")).to_be_visible()
    page.keyboard.type("haik")
    expect(page.get_by_role("option")).to_have_text([re.compile("haiku.*Writes a haikuSkill")])
    page.keyboard.press("Enter")
    expect(editor(page)).to_have_value(re.compile(r"^/\S*haiku $"))

    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
    script = model.on(
        phrase,
        ToolCall("ask_user", {"questions": [{"question": "Which?", "options": options}]}),
        Shell(
            f"printf '\\033[1mso far\\033[0m\\n'; until [ -e {workspace}/go ]; do sleep 0.1; done"
        ),
        "Finished.",
    )
    paste(page, ("picture.png", PNG))
    expect(page.locator(".thumbnails img")).to_be_visible()
    say(page, phrase)
    log.get_by_label("Blue").check()
    button(log, "Answer").click()
    expect(log.locator(".tool:has(.spinner) .output")).to_have_text("so far")
    say(page, "And be brief")
    (workspace / "go").touch()
    expect(log.locator(".turn-end")).to_contain_text("Done")
    expect(log.locator(".prompt").last).to_have_text("SteeringAnd be brief")
    expect(log.locator(".prompt img")).not_to_have_js_property("naturalWidth", 0)
    last = script.requests[-1]
    assert [image.data for image in last.images] == [PNG]
    assert "Blue" in last.tool_results[0]
    assert "And be brief" in last.user_text

    gate = Gate()
    model.on(f"{phrase} cut", Reply("Half of", gate, Cut()), "Whole.")
    say(page, f"{phrase} cut")
    expect(log).to_contain_text("Half of")
    gate.open()
    expect(log).to_contain_text("Whole.")
    expect(log.locator(".turn-end")).to_have_count(2)
    expect(log).not_to_contain_text("Half of")

    model.on(f"{phrase} fail", Fail(401, "That key is revoked"))
    say(page, f"{phrase} fail")
    expect(log.locator(".failure")).to_contain_text(re.compile("refused the key.*is revoked"))

    model.on(f"{phrase} fail", "A summary.")
    editor(page).fill("/compact")
    expect(page.get_by_role("option")).to_have_count(1)
    say(page, "/compact")
    expect(log.locator(".prompt").last).to_have_text("/compact")


@pytest.mark.engines("pi")
def test_what_models_and_tools_say_stays_text(page, system, model, workspace, phrase):
    tag = "<img src=/tag><script>document.title=1</script>"
    (workspace / "page.html").write_text(tag)
    reply = [
        f"{tag}\n\n",
        f"![a chart]({model.url}/chart.png) [run](javascript:alert(1)) [home](/?a)\n\n",
        f"```html\n{tag}\n```\n\n",
        "1. one\n\n",
        "2. two\n\n",
        "Title\n",
        "===\n\n",
        "The end",
    ]
    gate = Gate()
    model.on(phrase, Shell(f"cat page.html # {tag}"), Reply(Text(reply), gate, delay=0.05))
    set_up(page, system, "pi", workspace)
    log = transcript(page)

    say(page, f"{phrase} {tag}")
    expect(log).to_contain_text("The end")
    streamed = log.locator(".markdown").inner_html()
    gate.open()

    expect(log.locator(".turn-end")).to_be_visible()
    assert log.locator(".markdown").inner_html() == streamed
    for part in (".prompt", ".tool summary", ".output", ".markdown > p >> nth=0", ".code pre"):
        expect(log.locator(part)).to_contain_text(tag)
    expect(page.locator("h1").first).to_contain_text(tag)
    expect(page.locator("main :is(img, script)")).to_have_count(0)
    expect(log.get_by_role("link")).to_have_text(["a chart"])
    expect(log.get_by_role("listitem")).to_have_text(["one", "two"])


@pytest.mark.engines(*ENGINES)
def test_the_demo_answers_any_prompt_and_says_that_it_is_scripted(open_tab, model, tmp_path):
    (tmp_path / "scratch").mkdir()
    idle = LocalSystem(tmp_path / "idle", model, env={"TMPDIR": str(tmp_path / "scratch")})
    with console(idle, "demo", "--console") as link:
        page = open_tab(link)
        expect(page.locator(".banner")).to_contain_text("the model is scripted")
        for prompt, outcome in (("你好", "The test passes now"), ("More?", "I added test-1.sh")):
            say(page, prompt)
            button(page, "Allow").click()
            expect(transcript(page)).to_contain_text(outcome)
            expect(button(page, "Stop")).to_be_hidden()
        expect(page.locator(".diff")).to_have_count(2)
        expect(page.locator(".output").last).to_contain_text("ok: 1% off 200 is 198")
    assert not list((tmp_path / "scratch").glob("omniloop-demo-*"))


@pytest.mark.parametrize("engine", ["pi"])
def test_a_session_starts_safe_and_an_approval_can_last(
    page, system, client, model, engine, workspace, phrase
):
    model.on(phrase, *[Shell("git version", escalate=True)] * 2, "Done")
    set_up(page, system, engine, workspace)
    say(page, phrase)

    expect(page.locator(".interaction")).to_contain_text("that allows: command:git version")
    pick(page, "Permissions", "No network")
    expect(chip(page, "Permissions")).to_contain_text("next turn: No network")
    button(page, "Allow for this session").click()

    expect(transcript(page).locator(".notice")).to_contain_text("Allowed by command:git version")
    held = client.get_session(session_in(page)).permissions
    assert (held.network.mode, held.hide_credentials) == (v1.NETWORK_MODE_NONE, True)
    assert held.allow.values == ["command:git version"]
