"""The plugin in dsh's own web page, in Chromium."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from omniloop import v1
from omniloop.testing import Gate, Reply, Shell, Text, WriteFile
from tests.console.browser import button, chromium
from tests.console.conftest import TIMEOUT_MS
from tests.driver_harness import PNG
from tests.dsh_plugin.harness import KEY, Dsh
from tests.support import eventually
from tests.tools import find_chromium

pytestmark = [pytest.mark.engines("in-process"), pytest.mark.heavy("needs a browser")]

# With only loopback, the browser says that it is offline, and dsh then does not connect.
_ONLINE = "Object.defineProperty(Navigator.prototype, 'onLine', { get: () => true })"


@pytest.fixture
def dsh(system, client, tmp_path, workspace):
    yield Dsh(system, tmp_path, workspace, "web")
    for session in list(client.list_sessions(cwd=workspace)):
        if session.relation != v1.RELATION_SUBAGENT:
            client.delete_session(session.id)


@pytest.fixture
def page(request):
    if not find_chromium():
        pytest.skip("Install Chromium.")
    locale = getattr(request, "param", "en-US")
    with chromium() as browser, closing(browser.new_page(locale=locale)) as page:
        page.set_default_timeout(TIMEOUT_MS)
        page.add_init_script(_ONLINE)
        yield page


def enter(page, link):
    page.goto(link)
    page.get_by_role("dialog").get_by_role("button").last.click()


def picker(page):
    return page.get_by_role("combobox", name="Loop engine")


def composer(page):
    return page.locator("[role=textbox][contenteditable=true]")


def say(page, text, key="Enter"):
    composer(page).fill(text)
    composer(page).press(key)


def see(page, text):
    expect(page.get_by_role("paragraph").filter(has_text=text).last).to_be_visible()


def idle(page):
    expect(button(page, "Send message")).to_be_visible()


def test_an_engine_is_picked_steered_stopped_and_forked(
    dsh, page, engine, client, model, phrase, workspace
):
    streaming, stopped = Gate(), Gate()
    first = model.on(phrase, Reply(Text("The first words."), streaming, Shell("true")))
    model.on(f"{phrase} steer", "Steered.")
    model.on(f"{phrase} stop", Reply(Text("Cut short."), stopped))
    forked = model.on(f"{phrase} fork", "In the fork.")
    with dsh.serving() as link:
        enter(page, link)
        picker(page).select_option(engine)
        expect(picker(page)).to_have_value(engine)
        say(page, phrase)
        see(page, "The first words.")
        say(page, f"{phrase} steer", "Control+Enter")
        if engine == "in-process":
            eventually(lambda: "next-step" in str(dsh.events("agent/inbox/spliced")))
        else:
            with closing(client.watch(dsh.binding()["remoteId"], follow=True)) as events:
                next(event for event in events if event.message.source.kind == "steer")
        streaming.open()
        see(page, "Steered.")
        idle(page)
        expect(picker(page)).to_be_disabled()

        say(page, f"{phrase} stop")
        see(page, "Cut short.")
        button(page, "Stop generating").click()
        idle(page)

        button(page, "Branch into a new conversation").first.click()
        expect(page.get_by_text("Cut short.")).to_be_hidden()
        expect(picker(page)).to_have_value(engine)
        say(page, f"{phrase} fork")
        see(page, "In the fork.")
        idle(page)

    assert first.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert [text for text in dsh.heard() if text.startswith(phrase)] == [
        phrase,
        f"{phrase} steer",
        f"{phrase} stop",
    ]
    assert [it["reason"]["kind"] for it in dsh.events("turn/end")] == ["completed", "aborted"]
    replies = [it.text for it in forked.requests[0].messages if it.role == "assistant"]
    assert [text for text in replies if text] == ["The first words.", "Steered."]
    if engine != "in-process":
        fork = client.get_session(dsh.binding(1)["remoteId"])
        assert (fork.engine, fork.relation) == (engine, v1.RELATION_FORK)
        assert client.get_turn(fork.parent_id).ended.reason == v1.TURN_END_REASON_CANCELLED


@pytest.mark.engines("claude-code")
def test_approvals_skills_and_images_go_through_dsh(dsh, page, system, model, phrase, workspace):
    (skill := system.user_home / ".claude/skills/greet-dsh").mkdir(parents=True)
    (skill / "SKILL.md").write_text(f"---\ndescription: Greets.\n---\n{phrase} greet\n")
    yes, no = workspace.parent / "yes", workspace.parent / "no"
    script = model.on(phrase, WriteFile(yes, "x"), WriteFile(no, "x"), "Asked twice.")
    model.on(f"{phrase} greet", "Greeted.")
    dsh.use("claude-code")
    with dsh.serving() as link:
        enter(page, link)
        expect(picker(page)).to_have_value("claude-code")
        image = {"name": "a.png", "mimeType": "image/png", "buffer": PNG}
        page.locator("input[type=file]").first.set_input_files(image)
        expect(page.get_by_role("img", name="a.png")).to_be_visible()
        say(page, phrase)
        for path, answer in ((yes, "Allow once"), (no, "Reject")):
            expect(page.get_by_role("group", name="Approval details")).to_contain_text(str(path))
            button(page, answer).click()
        see(page, "Asked twice.")
        idle(page)
        composer(page).press_sequentially("/greet-d")
        page.get_by_role("option", name=re.compile("greet-dsh")).click()
        composer(page).press("Enter")
        see(page, "Greeted.")
    assert (yes.exists(), no.exists()) == (True, False)
    assert any(message.images for message in script.requests[0].messages)


def test_a_turn_goes_on_through_a_restart_and_ends_when_its_mode_is_narrowed(dsh, page, client):
    dsh.use("fake")
    with dsh.serving() as link:
        enter(page, link)
        expect(picker(page)).to_have_value("fake")
        say(page, "say Before.; ask; question; subagent")
        expect(button(page, "Allow once")).to_be_visible()
    remote_id = dsh.binding()["remoteId"]
    assert client.get_session(remote_id).state == v1.SESSION_STATE_WAITING

    with dsh.serving() as link:
        page.goto(link)
        page.get_by_role("treeitem", name=re.compile("say Before")).click()
        button(page, "Allow once").click()
        page.get_by_role("radio", name="Blue").click()
        expect(page.get_by_role("heading", name="The plan")).to_be_visible()
        page.get_by_role("textbox", name="Type your answer").fill("Yes")
        button(page, "Submit").click()
        see(page, "Blue|Yes")
        expect(button(page, "1 subagent")).to_be_visible()
        client.prompt(remote_id, "say From the console.").result()
        see(page, "From the console.")

        say(page, "partial Planning.; hang")
        see(page, "Planning.")
        say(page, "/plan ")
        idle(page)
        eventually(lambda: client.get_session(remote_id).planning)
        say(page, "/plan off")
        eventually(lambda: not client.get_session(remote_id).planning)

        say(page, "partial Working.; hang")
        see(page, "Working.")
        page.get_by_role("button", name="Access mode").click()
        page.get_by_role("menuitem", name="Read Only").click()
        expect(page.get_by_text("keeps the permissions that it began with")).to_have_count(2)
        idle(page)
    assert dsh.said()[:-1] == ["Before.", "allowed", "Blue|Yes", "From the console.", "Planning."]
    assert client.get_session(remote_id).permissions.sandbox == v1.SANDBOX_MODE_READ_ONLY
    assert client.get_turn(remote_id).ended.reason == v1.TURN_END_REASON_CANCELLED


@pytest.mark.parametrize(
    ("page", "title", "default", "show"),
    [
        ("en-US", "Loop engine", "Engine for new sessions", "Show the picker in the composer"),
        ("zh-CN", "循环引擎", "新会话的引擎", "在输入框中显示引擎选择器"),
    ],
    indirect=["page"],
    ids=["en", "zh"],
)
def test_the_settings_hold_at_once_and_removal_keeps_what_dsh_has_saved(
    dsh, page, title, default, show
):
    hidden_key = dsh.key_file.rename(dsh.home / "hidden")
    with dsh.serving() as link:
        enter(page, link)
        page.get_by_role("button", name=re.compile("^(Close|关闭)$")).click()  # It asks for a key.
        chosen = page.get_by_role("combobox", name=title, include_hidden=True)
        expect(chosen).to_have_value("in-process")
        page.get_by_role("button", name=re.compile("Account menu|账号菜单")).click()
        page.get_by_role("menuitem").first.click()
        button(page, title).click()
        page.get_by_role("combobox", name=default).select_option("fake")
        expect(chosen).to_have_value("fake")
        page.get_by_role("checkbox", name=show).click()
        expect(chosen).to_have_count(0)
        page.keyboard.press("Escape")
        page.get_by_role("textbox").last.fill("say Done.")
        page.keyboard.press("Enter")
        expect(page.get_by_role("note")).to_contain_text("dsh has no key for mine")

    hidden_key.replace(dsh.key_file)
    saved = dsh.patch.read_text().partition("# <<< omniloop\n")[2]
    dsh.install("--remove")
    assert dsh.patch.read_text() == saved
    with dsh.serving() as link:
        page.goto(link)
        page.get_by_role("treeitem", name=re.compile("say Done")).click()
        see(page, "Done.")
