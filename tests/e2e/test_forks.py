"""A fork is a native copy, cut at an ended turn, on its parent's engine."""

import pytest

from omniloop import v1
from omniloop.service.status import CallError, Reason
from omniloop.testing import Fail, Gate, Reply, Shell
from tests.support import of_kind


@pytest.fixture
def say(client, model, phrase):
    """Runs a turn "NAME", which the model answers "NAME said". Gives the turn's id."""

    def say(session_id, name, *first_replies):
        model.on(f"{phrase} {name}", *first_replies, f"{name} said")
        turn = client.prompt(session_id, f"{phrase} {name}")
        assert turn.result().text == f"{name} said", turn.result().ended
        return turn.id

    return say


@pytest.fixture
def memory(client, model, phrase):
    """Prompts a session, and gives the earlier messages in the request that the model gets."""

    def memory(session_id):
        script = model.on(f"{phrase} recall", "recall said")
        result = client.prompt(session_id, f"{phrase} recall").result()
        assert result.text == "recall said", result.ended
        assert not of_kind(result.events, "native")
        return script.requests[-1].messages

    return memory


@pytest.fixture
def fork(client):
    made = []

    def fork(session_id, **options):
        made.append(client.fork_session(session_id, **options))
        return made[-1]

    yield fork
    for session in client.list_sessions():
        if session.id in {each.id for each in made}:
            client.delete_session(session.id)


def answers(request_messages):
    return [m.text for m in request_messages if m.role == "assistant" and m.text]


def without_session(events):
    for event in events:
        event.session_id = ""
        yield event


def test_a_fork_has_the_history_up_to_its_cut_and_outlives_its_parent(
    client, engine, new_session, say, memory, fork
):
    parent = new_session(instructions="Speak softly.", sandbox="workspace-write")
    first = say(parent, "one", Shell("echo tool-$((40+2))"))
    second = say(parent, "two")
    say(parent, "three")

    early, late = fork(parent, turn_id=second, title="Early"), fork(parent)

    original = client.get_session(parent)
    assert (early.engine, early.parent_id, early.relation) == (engine, parent, v1.RELATION_FORK)
    assert (early.title, early.model, early.cwd) == ("Early", original.model, original.cwd)
    assert (early.permissions, early.instructions) == (original.permissions, "Speak softly.")
    assert early.usage == v1.Usage()
    copied = list(without_session(client.watch(early.id)))
    assert copied == list(without_session(client.watch(parent)))[: len(copied)]
    assert (copied[-1].turn_id, copied[-1].WhichOneof("kind")) == (second, "turn_ended")

    recalled = memory(early.id)
    assert answers(recalled) == ["one said", "two said"]
    assert ["tool-42" in m.text for m in recalled if m.role == "tool"] == [True]
    assert answers(memory(parent)) == ["one said", "two said", "three said"]

    # A copied turn is as good a place to cut as the fork's own.
    grandchild = fork(early.id, turn_id=first)
    client.delete_session(parent)
    client.delete_session(early.id)
    assert answers(memory(late.id)) == ["one said", "two said", "three said"]
    assert answers(memory(grandchild.id)) == ["one said"]


def test_a_fork_does_not_wait_for_a_running_turn_nor_disturb_it(
    client, model, new_session, phrase, say, memory, fork
):
    parent = new_session()
    say(parent, "one")
    model.on(f"{phrase} slow", Shell("echo unfinished"), Reply("Still ", gate := Gate(), "going"))
    running = client.prompt(parent, f"{phrase} slow")
    gate.wait_reached()

    with pytest.raises(CallError) as refusal:
        fork(parent, turn_id=running.id)
    recalled = memory(fork(parent).id)

    assert refusal.value.reason == Reason.TURN_NOT_ENDED
    assert answers(recalled) == ["one said"]
    assert not [m for m in recalled if m.role == "tool" or f"{phrase} slow" in m.text]
    gate.open()
    assert running.result().text == "Still going"


def test_a_turn_that_failed_or_was_cancelled_can_be_forked(
    client, model, new_session, phrase, say, memory, fork
):
    parent = new_session()
    model.on(f"{phrase} fails", Fail(401))
    failed = client.prompt(parent, f"{phrase} fails")
    assert failed.result().ended.failure.code == "AUTH"
    say(parent, "one")
    model.on(f"{phrase} hangs", Shell("echo ran-$((40+2))"), Reply(gate := Gate()))
    cancelled = client.prompt(parent, f"{phrase} hangs")
    gate.wait_reached()
    client.cancel(parent)
    assert cancelled.result().ended.reason == v1.TURN_END_REASON_CANCELLED
    say(parent, "two")

    assert "one said" not in answers(memory(fork(parent, turn_id=failed.id).id))
    recalled = memory(fork(parent, turn_id=cancelled.id).id)
    assert "one said" in answers(recalled)
    assert "two said" not in answers(recalled)
    assert any("ran-42" in m.text for m in recalled if m.role == "tool")


def test_a_fork_may_cut_on_either_side_of_a_compaction(
    client, model, new_session, phrase, say, memory, fork
):
    parent = new_session()
    say(parent, "one", Reply("Long. " * 500, Shell("true")))
    before = say(parent, "two")
    for name in ("one", "two"):
        model.on(f"{phrase} {name}", "A summary of it all")
    assert client.prompt(parent, "/compact").result().completed

    compacted, whole = fork(parent), fork(parent, turn_id=before)

    recalled = memory(compacted.id)
    assert any("A summary of it all" in m.text for m in recalled)
    assert "one said" not in answers(recalled)
    assert answers(memory(whole.id))[-2:] == ["one said", "two said"]


def test_a_session_keeps_its_engine_and_so_do_its_forks_and_children(
    client, engine, new_session, say, memory, fork
):
    parent = new_session()
    say(parent, "one")
    default = client.get_settings().default_engine
    client.update_settings(default_engine="fake")
    try:
        copy = fork(parent)
        child = client.get_session(new_session(parent_id=parent, engine=None, model=None, cwd=None))
    finally:
        client.update_settings(default_engine=default)

    assert (copy.engine, child.engine, child.relation) == (engine, engine, v1.RELATION_CHILD)
    assert answers(memory(child.id)) == []
    assert [each.id for each in client.list_sessions(parent_id=parent)] == [child.id, copy.id]
    with pytest.raises(CallError, match=f"parent's engine, {engine}"):
        new_session(parent_id=parent, engine="fake")
