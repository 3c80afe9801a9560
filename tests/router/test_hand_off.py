"""The router's part in hand-offs and imports."""

import pytest

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.service.status import Reason
from tests.support import of_kind, read_up_to, refused, text_of


def test_it_takes_the_log_up_to_an_ended_turn_and_outlives_its_source(client, new_session):
    tool = v1.HostTool(name="look")
    source = new_session(sandbox="workspace-write", title="Mine", tools=[tool])
    with refused(Reason.TURN_NOT_ENDED):
        client.hand_off_session(source)
    first = client.prompt(source, "say one")
    client.prompt(source, "say two").result()
    running = client.prompt(source, "partial three; hang")
    read_up_to(running, "chunk")
    with refused(Reason.TURN_NOT_ENDED):
        client.hand_off_session(source, turn_id=running.id)

    early = client.hand_off_session(
        source, turn_id=first.id, sandbox="read-only", request_id=source
    )
    latest = client.hand_off_session(source)

    repeat = client.hand_off_session(
        source, turn_id=first.id, sandbox="read-only", request_id=source
    )
    assert repeat.id == early.id
    assert early.permissions.sandbox == v1.SANDBOX_MODE_READ_ONLY
    kept = client.get_session(source)
    assert (latest.permissions, latest.title, latest.tools) == (
        kept.permissions,
        "Mine",
        kept.tools,
    )
    assert (latest.usage, kept.running_turn_id) == (v1.Usage(), running.id)
    client.delete_session(source)
    for session, last in ((early, "one"), (latest, "two")):
        context = client.prompt(session.id, "context").result().text
        assert context.splitlines()[-2] == f'{{"role": "assistant", "text": "{last}"}}'
        assert client.prompt(session.id, "context; history").result().text == (
            "context|context; history"
        )
        client.delete_session(session.id)


def test_trust_does_not_follow_it_to_another_workspace(client, new_session, tmp_path_factory):
    source, other = new_session(trust_workspace=True), tmp_path_factory.mktemp("other")
    client.prompt(source, "say one").result()

    def is_trusted(**options):
        return client.hand_off_session(source, **options).permissions.trust_workspace

    assert is_trusted()
    assert not is_trusted(cwd=other)
    assert is_trusted(cwd=other, trust_workspace=True)


@pytest.mark.engines("codex", "pi")
def test_it_takes_a_model_that_the_target_can_use(start_system, workspace):
    system = start_system(["codex", "pi"])
    with system.client() as client:

        def model_after(original, **options):
            source = client.create_session(engine="pi", cwd=workspace, model=original)
            client.prompt(source.id, "/clear").result()
            return client.hand_off_session(source.id, engine="codex", **options).model

        responses, anthropic = system.model_for("codex"), system.model_for("pi")
        assert model_after(responses) == responses
        assert (model_after(anthropic), model_after("native/sonnet")) == (anthropic, "")
        client.update_settings(default_model=responses)
        assert (model_after("native/sonnet"), model_after(anthropic, model="native")) == (
            responses,
            "native",
        )


def test_the_context_leaves_room_in_a_small_window(client, session, configure):
    configure(more='[providers.small]\napi = "openai-completions"\ncontext_window = 4000')
    client.prompt(session, "stream 3000").result()

    small = client.hand_off_session(session, model="small/any")

    assert small.context_tokens == 2000
    assert len(client.prompt(small.id, "context").result().text) <= 6000


@pytest.mark.parametrize(
    ("options", "reason", "words"),
    [
        ({"engine": "nope"}, Reason.UNKNOWN_ENGINE, "fake"),
        ({"model": "nope/nope"}, Reason.UNKNOWN_MODEL, "Choose from"),
        ({"context_tokens": 999}, Reason.INVALID_FIELD, "from 1,000 to 300,000"),
        ({"context_tokens": -1}, Reason.INVALID_FIELD, "out of range"),
        ({"cwd": "/no/such/folder"}, Reason.BAD_WORKSPACE, "not a folder"),
        ({"sandbox": "danger-full-access"}, Reason.NOT_ALLOWED, "max_sandbox"),
    ],
)
def test_a_refused_hand_off_leaves_nothing(client, session, configure, options, reason, words):
    configure('max_sandbox = "workspace-write"')
    client.prompt(session, "say one").result()
    with refused(reason, words):
        client.hand_off_session(session, **options)
    assert list(client.list_sessions(parent_id=session)) == []


def turn(turn_id, *content):
    message = grammar.user_message(content or [v1.ContentBlock(text=turn_id)], "user")
    ended = v1.TurnEnded(reason=v1.TURN_END_REASON_COMPLETED, checkpoint="not ours")
    return [
        v1.Event(turn_id=turn_id, turn_started=v1.TurnStarted(origin=v1.TURN_ORIGIN_PROMPT)),
        v1.Event(turn_id=turn_id, message=message),
        v1.Event(turn_id=turn_id, turn_ended=ended),
    ]


def test_an_import_is_made_once_and_says_when_its_source_has_gone_on(client, workspace):
    given = v1.Session(import_id=new_id(), engine="fake", cwd=str(workspace))

    made = client.import_session(given, turn("one")).session
    same, grown = (
        client.import_session(given, log) for log in (turn("one"), turn("one") + turn("two"))
    )

    assert (same.session.id, same.existed, same.outdated) == (made.id, True, False)
    assert (grown.session.id, grown.outdated) == (made.id, True)
    assert [text_of(message) for message in client.list_messages(made.id)] == ["one"]
    assert of_kind(client.watch(made.id), "handed_off")[0].messages_kept == 1
    fork = client.fork_session(made.id)
    assert fork.import_id == ""
    assert '"text": "one"' in client.prompt(fork.id, "context").result().text
    client.delete_session(made.id)
    anew = client.import_session(given, turn("one"))
    assert not anew.existed
    for session in (fork, anew.session):
        client.delete_session(session.id)


@pytest.mark.parametrize(
    ("fields", "events", "reason", "words"),
    [
        ({"import_id": ""}, turn("a"), Reason.INVALID_FIELD, "import_id"),
        ({"worktree": {}}, turn("a"), Reason.INVALID_FIELD, "cannot have a worktree"),
        ({"parent_id": "x"}, turn("a"), Reason.INVALID_FIELD, "go together"),
        ({"parent_id": "x", "relation": 2}, turn("a"), Reason.SESSION_NOT_FOUND, "'x'"),
        ({"create_time": {"seconds": 2**60}}, turn("a"), Reason.INVALID_FIELD, "out of range"),
        ({}, turn("a")[:2], Reason.INVALID_FIELD, "has not ended"),
        ({}, turn("a") * 2, Reason.INVALID_FIELD, "turn ids are new"),
        ({}, [v1.Event()], Reason.INVALID_FIELD, "of no kind"),
        ({}, turn("a", v1.ContentBlock(image={"id": "0"})), Reason.ATTACHMENT_NOT_FOUND, "'0'"),
    ],
)
def test_a_refused_import_leaves_nothing(client, workspace, fields, events, reason, words):
    given = v1.Session(**{"import_id": new_id(), "engine": "fake", "cwd": str(workspace), **fields})
    with refused(reason, words):
        client.import_session(given, events)
    assert not any(session.cwd == str(workspace) for session in client.list_sessions())
