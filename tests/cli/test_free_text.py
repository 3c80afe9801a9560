"""Text that starts with a dash is sent as text, unless it could be an option."""

import pytest

from tests.cli.harness import ON_FAKE
from tests.support import read_up_to, text_of

TEXTS = [
    "- tidy this",
    "- one\n- two",
    "-1",
    "-5 is wrong",
    "-> 整理",
    "-整理",
    "--- a/file",
    "-- a remark",
    "-v is broken",
    "-rf is dangerous",
    "--model is ignored",
]


@pytest.fixture
def session(client, workspace):
    return client.create_session(engine="fake", cwd=workspace, approvals="ask").id


@pytest.mark.parametrize("text", TEXTS)
def test_a_prompt_that_starts_with_a_dash_reaches_the_model(cli, text):
    assert cli("run", text, *ON_FAKE).stdout == f"{text}\n"


def test_options_keep_every_form_around_such_words(cli):
    options = ("-vefake", "-vm", "completions/gpt-4.1", "--title", "- mine", "--instructions=- a b")
    done = cli("run", "- one", *options, "-2", "--", "--json", "-", stdin=b"piped")
    assert done.stdout == "- one -2 --json\n\npiped\n"
    (session,) = cli.sessions()
    assert (session.engine, session.title, session.instructions) == ("fake", "- mine", "- a b")
    assert "requires an argument" in cli.error("run", "- one", "--title", status=2)


@pytest.mark.parametrize("command", [["run"], ["steer", "any"]])
@pytest.mark.parametrize("typo", ["--modle", "--modle=a b", "-x"])
def test_a_mistyped_option_is_an_error_that_says_how_to_send_such_text(cli, command, typo):
    error = cli.error(*command, typo, "hello", status=2)
    assert "No such option" in error
    assert "put `--` before the prompt" in error


def test_a_prompt_that_an_option_swallowed_gets_the_same_advice(cli):
    assert "put `--` before the prompt" in cli.error("run", "-m is ignored", status=2)
    assert cli("run", *ON_FAKE, "--", "-m is ignored").stdout == "-m is ignored\n"


def test_steering_answers_and_titles_take_such_text_too(cli, client, session):
    turn = client.prompt(session, "ask")
    read_up_to(turn, "interaction_requested")
    cli("steer", session, "- also this")
    cli("respond", session, "--refuse", "--message", "- not now")
    result = turn.result()
    assert "- also this" in map(text_of, result.messages)
    assert "- not now" in [e.interaction_resolved.response.decision.message for e in result.events]
    fork = cli("fork", session, "--title", "--draft").stdout.strip()
    assert client.get_session(fork).title == "--draft"
