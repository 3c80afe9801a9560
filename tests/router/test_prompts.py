"""Queueing, repeating, steering and cancelling."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from omniloop import v1
from omniloop.limits import MAX_ATTACHMENT_BYTES, MAX_PROMPT_BYTES
from omniloop.service.status import Reason
from tests.support import messages, of_kind, read_up_to, refused, text_of
from tests.systems import fake_config

PNG = b"\x89PNG\r\n\x1a\n"
CANCELLED = v1.TURN_END_REASON_CANCELLED


@pytest.mark.parametrize(
    ("content", "reason", "words"),
    [
        ([], Reason.INVALID_FIELD, "The prompt is empty."),
        ([{"text": " \r\n"}], Reason.INVALID_FIELD, "The prompt is empty."),
        ([{"reasoning": "x"}], Reason.INVALID_FIELD, "text and image"),
        ([{"text": "x"}] * 101, Reason.INVALID_FIELD, "101 blocks"),
        ([{"text": "x" * MAX_PROMPT_BYTES}, {"text": "x"}], Reason.INVALID_FIELD, "1,000,001"),
        ([{"image": {"id": "0" * 64}}], Reason.ATTACHMENT_NOT_FOUND, "PutAttachment"),
    ],
)
def test_a_bad_prompt_is_refused_and_leaves_no_trace(client, session, content, reason, words):
    before = client.get_session(session)

    with refused(reason, words):
        next(client.stub.Prompt(v1.PromptRequest(session_id=session, content=content)))

    assert client.get_session(session) == before


def test_images_have_limits_and_come_back_whole(client, session):
    largest = PNG.ljust(MAX_ATTACHMENT_BYTES, b"x")
    image = client.put_attachment(largest)

    assert client.get_attachment(image.id) == largest
    with refused(Reason.INVALID_FIELD, "limit"):
        client.stub.PutAttachment(v1.PutAttachmentRequest(data=largest + b"x"))
    with refused(Reason.INVALID_FIELD, "not a PNG"):
        client.stub.PutAttachment(v1.PutAttachmentRequest(data=b"<svg/>"))
    with refused(Reason.INVALID_FIELD, "images"):
        client.prompt(session, images=[image] * 3)
    assert client.prompt(session, "say hi", images=[image] * 2).result().completed


def test_an_image_lasts_as_long_as_any_session_that_uses_it(client, session):
    image = client.put_attachment(PNG + session.encode())
    client.prompt(session, "say hi", images=[image]).result()
    fork = client.fork_session(session)

    client.delete_session(session)
    assert client.get_attachment(image.id) == PNG + session.encode()
    client.delete_session(fork.id)

    with refused(Reason.ATTACHMENT_NOT_FOUND):
        client.get_attachment(image.id)


def test_prompts_wait_in_order_in_a_bounded_queue(client, session, configure, tmp_path):
    configure("max_queued_prompts = 2")
    running = client.prompt(session, f"wait {tmp_path / 'go'}")
    queued = [client.prompt(session, f"say {word}") for word in ("a", "b")]

    with refused(Reason.QUEUE_FULL, "max_queued_prompts"):
        client.prompt(session, "say c")
    shown = client.get_session(session)
    assert (shown.running_turn_id, shown.queued_turn_ids) == (running.id, [t.id for t in queued])

    (tmp_path / "go").touch()
    assert [turn.result().text for turn in reversed(queued)] == ["b", "a"]
    assert {event.turn_id for event in running.result().events} == {running.id}


def test_busy_sessions_are_bounded_and_idle_ones_make_room(start_system, workspace):
    system = start_system(["fake"], fake_config("max_open_sessions = 2"))
    with system.client() as client:
        first, second, third = (
            client.create_session(engine="fake", cwd=workspace).id for _ in range(3)
        )
        hanging = [client.prompt(session_id, "hang") for session_id in (first, second)]

        with refused(Reason.TOO_MANY_SESSIONS, "max_open_sessions"):
            client.prompt(third, "say hi")

        read_up_to(hanging[0], "route_selected")
        client.cancel(first)
        hanging[0].result()
        assert client.prompt(third, "say hi").result().completed
        assert client.prompt(first, "history").result().text == "hang|history"


def test_one_request_id_makes_one_turn_at_once_or_across_a_restart(system, client, session, phrase):
    def send(_=None):
        return client.prompt(session, "say once", request_id=phrase).result().events

    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(send, range(8))
    system.kill("router")
    system.start("router")

    assert all(events == first for events in (*others, send()))
    assert client.prompt(session, "history").result().text == "say once|history"
    with refused(Reason.REQUEST_ID_REUSED, phrase):
        client.prompt(session, "say twice", request_id=phrase)


def test_one_request_id_makes_one_session_and_one_fork(system, client, workspace, phrase):
    def create(_):
        return client.create_session(engine="fake", cwd=workspace, request_id=phrase).id

    with ThreadPoolExecutor(8) as pool:
        (session_id,) = set(pool.map(create, range(8)))
        client.prompt(session_id, "say hi").result()
        forks = pool.map(
            lambda _: client.fork_session(session_id, request_id=f"{phrase}!"), range(8)
        )
        (fork_id,) = {fork.id for fork in forks}

    assert [child.id for child in client.list_sessions(parent_id=session_id)] == [fork_id]
    with refused(Reason.REQUEST_ID_REUSED):
        client.fork_session(session_id, request_id=phrase)


def test_a_repeated_steer_lands_once_and_never_on_the_next_turn(client, session, phrase):
    turn = client.prompt(session, "hang")
    assert [client.steer(session, "left", request_id=phrase) for _ in range(2)] == [turn.id] * 2
    client.cancel(session)
    turn.result()
    following = client.prompt(session, "hang")

    assert client.steer(session, "left", request_id=phrase) == turn.id
    with refused(Reason.TURN_NOT_RUNNING):
        client.steer(session, "late", turn_id=turn.id)

    client.cancel(session)
    following.result()
    said = [text_of(message) for message in messages(client.watch(session), v1.ROLE_USER)]
    assert said == ["hang", "left", "hang"]


def test_a_cancel_that_names_its_turn_hits_no_other(client, session):
    ended = client.prompt(session, "say hi")
    ended.result()
    running, skipped, kept = (client.prompt(session, p) for p in ("hang", "say no", "history"))
    read_up_to(running, "route_selected")

    assert client.cancel(session, turn_id=ended.id) == []
    assert client.cancel(session, turn_id=skipped.id) == [skipped.id]
    assert client.get_session(session).running_turn_id == running.id
    client.cancel(session, turn_id=running.id)

    assert [turn.result().ended.reason for turn in (running, skipped)] == [CANCELLED] * 2
    assert text_of(skipped.result().messages[0]) == "say no"
    assert kept.result().text == "say hi|hang|history"
    with refused(Reason.TURN_NOT_FOUND):
        client.cancel(session, turn_id="nope")


def test_the_first_response_wins(client, new_session):
    session_id = new_session(approvals="ask")
    turn = client.prompt(session_id, "ask; hang")
    asked = read_up_to(turn, "interaction_requested")
    with refused(Reason.INVALID_FIELD, "decision"):
        client.respond(session_id, asked.id, answers=["yes"])

    client.respond(session_id, asked.id, allow=False)

    with refused(Reason.INTERACTION_NOT_OPEN):
        client.respond(session_id, asked.id, allow=True)
    client.cancel(session_id)
    assert turn.result().text == "refused"
    assert len(of_kind(turn.result().events, "interaction_resolved")) == 1


def test_a_prompt_waits_for_its_home_and_then_fails_with_the_fix(
    system, client, session, configure
):
    system.stop("fake")
    try:
        configure("prompt_wait_seconds = 0.2")
        failure = client.prompt(session, "say lost").result().ended.failure
        configure()
        waiting = client.prompt(session, "history")
    finally:
        system.start("fake")

    assert (failure.code, failure.retryable) == ("ENGINE_UNAVAILABLE", True)
    assert "omniloop up" in failure.message
    assert waiting.result().text == "history"


def test_each_prompt_gets_the_whole_wait_for_its_home(system, client, session, configure):
    configure("prompt_wait_seconds = 0.5")
    system.stop("fake")
    try:
        client.prompt(session, "say first").result()
        retried_at = time.monotonic()
        assert client.prompt(session, "say again").result().ended.failure.retryable
        assert time.monotonic() - retried_at >= 0.5
    finally:
        system.start("fake")


def test_a_steer_in_flight_is_answered_when_its_session_is_deleted(client, session):
    turn = client.prompt(session, "hang")
    read_up_to(turn, "route_selected")
    steer = v1.SteerRequest(session_id=session, content=[{"text": "hang"}])
    with ThreadPoolExecutor() as threads:
        steering = threads.submit(client.stub.Steer, steer, timeout=20)
        read_up_to(turn, "notice")
        client.delete_session(session)
        with refused(Reason.ENGINE_UNAVAILABLE, "was closed"):
            steering.result()
