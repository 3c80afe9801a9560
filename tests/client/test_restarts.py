"""What lets a host come back to its session and its turn, or leave them."""

import asyncio
import inspect
import pydoc
from unittest.mock import create_autospec

import pytest

from omniloop import AsyncClient, Client, TurnFailedError, TurnTimeoutError, v1
from omniloop.service.status import Reason
from tests.support import eventually, refused


@pytest.fixture
def engine():
    return "fake"


def decisions(result):
    responses = (event.interaction_resolved.response for event in result.events)
    return [(it.decision.allow, it.decision.message) for it in responses if it.HasField("decision")]


def test_an_answered_approval_is_not_asked_again(client, new_session):
    session_id, verdicts = new_session(approvals="ask"), [True, "Not now", 1]
    turn = client.prompt(session_id, "ask; ask; ask", on_approval=lambda _: verdicts.pop(0))
    next(event for event in turn if event.HasField("interaction_resolved"))
    turn.close()

    result = client.attach(session_id, on_approval=lambda _: verdicts.pop(0)).result()

    assert decisions(result) == [(True, ""), (False, "Not now"), (False, "")]
    assert client.attach(session_id, on_approval=pytest.fail).result() == result


async def test_a_function_that_raises_refuses_and_its_error_is_seen(system, client, new_session):
    async def fail(_):
        raise KeyError("a bug")

    session_id = new_session(approvals="ask")
    with pytest.raises(ZeroDivisionError):
        client.prompt(session_id, "ask", on_approval=lambda _: 1 / 0).result()
    async with system.async_client() as other:
        turn = await other.prompt(session_id, "ask", on_approval=fail)
        with pytest.raises(KeyError):
            await turn.result()
        assert decisions(await turn.result()) == [(False, "The host failed as it decided on this.")]


def test_turns_can_be_listed_and_found_with_their_results(client, new_session, tmp_path):
    session_id = new_session()
    with refused(Reason.TURN_NOT_FOUND, "no turn yet"):
        client.attach(session_id)
    typed = client.prompt(session_id, "say [1, 2];", result_schema=list[int])
    ended = typed.result().ended
    running = client.prompt(session_id, f"say Early; wait {tmp_path}/go")
    next(event for event in running if event.message.role == v1.ROLE_ASSISTANT)
    queued = client.prompt(session_id, "Last")

    turns = [*client.list_turns(session_id, page_size=1)]

    assert [(it.id, bool(it.first_seq), bool(it.last_seq), it.prompt[:6]) for it in turns] == [
        (typed.id, True, True, "say [1"),
        (running.id, True, False, "say Ea"),
        (queued.id, False, False, "Last"),
    ]
    assert (turns[0].ended, client.get_turn(session_id, running.id).text) == (ended, "Early")
    assert (client.get_turn(session_id).id, client.attach(session_id).id) == (queued.id, running.id)
    waiting = client.attach(session_id, queued.id)
    assert [*client.watch(session_id, turn_id=queued.id)] == []
    (tmp_path / "go").touch()
    assert waiting.result() == queued.result()


def test_a_reused_request_id_names_the_session_and_the_field(client, new_session, phrase):
    session_id = new_session(request_id=phrase, tools=[v1.HostTool(name="it", description="One")])

    with refused(Reason.REQUEST_ID_REUSED, f"{session_id}. It differs in tools. To get"):
        new_session(request_id=phrase, tools=[v1.HostTool(name="it", description="Two")])
    with refused(Reason.REQUEST_ID_REUSED, "That was a CreateSession"):
        client.prompt(session_id, "Hello", request_id=phrase)


async def test_a_key_gives_one_session_with_the_latest_settings(system, client, workspace, phrase):
    usual = {"engine": "fake", "cwd": workspace, "key": phrase}
    async with system.async_client() as other:
        made = await asyncio.gather(*(other.create_session(**usual, title="Kept") for _ in "1234"))
    (session_id,) = {session.id for session in made}
    assert client.create_session(**usual) == made[0]

    again = client.create_session(**usual, approvals="ask", instructions="New", title="Other")

    assert (again.id, again.instructions, again.title) == (session_id, "New", "Kept")
    assert again.permissions.approvals == v1.APPROVAL_POLICY_ASK
    with refused(Reason.INVALID_FIELD, f"{session_id}, runs on fake"):
        client.create_session(**usual | {"engine": "other"})
    client.prompt(session_id, "Hello").result()
    fork = client.fork_session(session_id)
    client.delete_session(session_id)
    assert (fork.key, client.create_session(**usual).id in (session_id, fork.id)) == ("", False)


def test_a_timeout_leaves_the_turn_running_and_a_block_cancels_it(client, new_session):
    session_id = new_session()
    with client.prompt(session_id, "hang") as turn:
        with pytest.raises(TurnTimeoutError):
            turn.result(timeout=0.05)
        assert client.get_session(session_id).state == v1.SESSION_STATE_RUNNING

    assert turn.result(timeout=60).ended.reason == v1.TURN_END_REASON_CANCELLED
    assert client.attach(session_id).result(timeout=0) == turn.result()


@pytest.mark.parametrize("engine", ["pi"])
def test_safe_defaults_do_not_undo_a_later_limit(client, system, workspace, phrase, engine):
    usual = {"engine": engine, "cwd": workspace, "key": phrase, "safe_defaults": True}
    made = client.create_session(**usual)
    client.update_session(made.id, network="none")

    again = client.create_session(**usual)

    client.delete_session(made.id)
    assert (made.permissions.network.hosts, made.permissions.hide_credentials) == (
        ["registries"],
        True,
    )
    assert again.permissions.network.mode == v1.NETWORK_MODE_NONE


async def test_a_cancelled_task_cancels_its_turn(system, client, new_session):
    session_id, has_begun = new_session(), asyncio.Event()

    async def work(other):
        async with await other.prompt(session_id, "hang") as turn:
            with pytest.raises(TimeoutError):
                await turn.result(0.01)
            has_begun.set()
            await turn.result()

    async with system.async_client() as other:
        task = asyncio.create_task(work(other))
        await has_begun.wait()
        task.cancel()
        await asyncio.wait([task])

    assert client.attach(session_id).result().ended.reason == v1.TURN_END_REASON_CANCELLED


def test_run_gives_the_answer_or_raises(client, new_session, workspace, phrase):
    usual, asked = {"engine": "fake", "cwd": workspace}, []

    assert client.run("Hello", **usual) == "Hello"
    client.run("ask", **usual, on_approval=asked.append, request_id=phrase)
    client.run("ask", **usual, on_approval=asked.append, request_id=phrase)
    assert len(asked) == 1
    with pytest.raises(TurnFailedError):
        client.run("fail", **usual)
    with pytest.raises(TurnTimeoutError):
        client.run("hang", session_id=(session_id := new_session()), timeout=0.05)
    eventually(lambda: client.get_turn(session_id).ended.reason == v1.TURN_END_REASON_CANCELLED)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_the_methods_can_be_inspected_and_mocked(kind):
    assert [*inspect.signature(kind("127.0.0.1:1").attach).parameters][:2] == [
        "session_id",
        "turn_id",
    ]
    assert "Runs one turn" in pydoc.render_doc(kind)
    with pytest.raises(TypeError):
        create_autospec(kind, instance=True).get_turn()
