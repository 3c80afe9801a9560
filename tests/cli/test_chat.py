"""`omniloop chat`, typed into on a pseudo-terminal."""

import re

import pytest

from omniloop import v1
from omniloop.testing import EditFile
from tests.cli.harness import ON_FAKE
from tests.support import eventually


class Chat:
    def __init__(self, cli, *options):
        self.running = cli.start("chat", *options, at_terminal=True)
        self._seen = 0
        self.expect("/help for help")
        self.expect(">")

    def expect(self, text):
        """Waits for text after what was last expected. Spaces may be drawn as moves."""

        def find():
            shown = re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\s", "", self.running.out)
            return shown.find("".join(text.split()), self._seen) + 1

        self._seen = eventually(find)

    def enter(self, keys, expected):
        eventually(lambda: self.running.takes_keys)
        self.running.type(keys)
        self.expect(expected)

    def leave(self):
        self.enter("\x04", "To go on: omniloop chat -s")
        self.running.wait()


def prompts(client, session):
    said = (it for it in client.list_messages(session.id) if it.role == v1.ROLE_USER)
    return [(message.source.kind, message.content[0].text) for message in said]


def test_lines_history_completion_steering_and_stopping(cli, client, workspace):
    (workspace / "notes.txt").write_text("Inside")
    chat = Chat(cli, *ON_FAKE)

    chat.enter("one\\\rtwo\x1b\rthree\r", "The turn completed")
    chat.enter("\x1b[A", "three")
    chat.enter("\r", "The turn completed")
    chat.enter("say @no\t", "tes.txt")
    chat.enter("\r", "Inside")
    chat.expect("The turn completed")
    chat.enter("partial Working; hang\r", "type to steer")
    chat.enter("Go left\r", "Go left")
    (session,) = cli.sessions()
    eventually(lambda: ("steer", "Go left") in prompts(client, session))
    chat.enter("\x03", "The turn was cancelled")
    chat.enter("junk\x03", "To leave")
    chat.enter("/mo\t", "del")
    chat.enter(" none/such\r", "Error:")
    chat.enter("/model native/other\r", "The model is native/other")
    chat.enter("/handoff fake\r", "Handed off from fake")
    chat.enter("context\r", "The turn completed")
    chat.leave()

    assert [text for _, text in prompts(client, session)][:3] == [
        *["one\ntwo\nthree"] * 2,
        "say @notes.txt",
    ]
    assert prompts(client, cli.sessions()[0])[-1] == ("user", "context")
    assert "needs a terminal" in cli.error("chat")


def test_half_typed_words_answer_nothing_and_each_rewind_goes_further(cli, client, workspace):
    chat = Chat(cli, *ON_FAKE, "--sandbox", "danger-full-access")
    for number in "123":
        chat.enter(f"sh echo {number} > count\r", "Changed 1 file")
    for expected in ("2\n", "1\n"):
        chat.enter("/rewind\r", "takes that back")
        assert (workspace / "count").read_text() == expected
    chat.enter(f"wait {workspace}/go; ask; say\r", "type to steer")
    chat.enter("halfway", "halfway")
    (workspace / "go").touch()
    chat.expect("Allow?")
    chat.enter("y\r", "The turn completed")
    chat.enter("\r", "The turn completed")
    chat.leave()

    (session,) = cli.sessions()
    assert any(it.interaction_resolved.response.decision.allow for it in client.watch(session.id))
    assert prompts(client, session)[-1] == ("user", "halfway")


@pytest.mark.parametrize("engine", ["pi"])
def test_an_approval_shows_its_diff_and_the_edit_can_be_rewound(
    cli, system, model, engine, workspace, phrase
):
    (file := workspace / "notes").write_text("one\ntwo\n")
    model.on(phrase, EditFile("notes", "two", "2"), "Done")
    chat = Chat(cli, "-e", engine, "-m", system.model_for(engine), phrase)

    for text in ("needs approval", "-two", "+2", "Allow?"):
        chat.expect(text)
    chat.enter("y\r", "Changed 1 file")
    chat.enter("/diff\r", "In all: 1 file, +1 -1")
    assert file.read_text() == "one\n2\n"
    chat.enter("/rewind\r", "takes that back")
    chat.leave()

    assert file.read_text() == "one\ntwo\n"
    assert cli.sessions()[0].permissions.hide_credentials
