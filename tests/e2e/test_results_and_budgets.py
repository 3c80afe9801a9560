"""What a prompt can ask of its turn: a typed result, and an end within a budget."""

from typing import Literal

import pytest
from pydantic import BaseModel

from omniloop import TurnFailedError, v1
from omniloop.failures import Code
from omniloop.testing import Gate, Reply, Shell, Tokens
from tests.e2e.test_subagents import BACKGROUND, DELEGATE, WAKING, until_its_turn_ends
from tests.support import eventually, messages, of_kind, read_up_to, text_of


class Verdict(BaseModel):
    grade: Literal["pass", "fail"]
    count: int


def test_a_typed_turn_ends_with_a_checked_value_or_fails(client, model, new_session, phrase):
    session_id = new_session()
    script = model.on(
        f"{phrase} judge",
        Shell("true"),
        "It looks fine to me.",
        '{"grade": "maybe", "count": 1}',
        f'Here it is:\r\n```json\r\n{{"grade": "pass", "count": {2**70}}}\r\n```\r\n',
    )

    result = client.prompt(session_id, f"{phrase} judge", result_schema=Verdict).result()

    assert result.parse(Verdict) == Verdict(grade="pass", count=2**70)
    assert '"enum":["pass","fail"]' in script.requests[0].user_text
    _, not_json, unfit = messages(result.events, v1.ROLE_USER)
    assert (not_json.source.kind, unfit.source.kind) == ("correction", "correction")
    assert "is not JSON" in text_of(not_json)
    assert text_of(unfit) in script.requests[-1].user_text
    assert "/grade" in text_of(unfit)
    assert (result.usage.output_tokens, len(script.requests)) == (script.billed.output, 4)
    assert result.ended.checkpoint

    stubborn = model.on(f"{phrase} refuse", '{"grade": "pass"}')
    result = client.prompt(session_id, f"{phrase} refuse", result_schema=Verdict).result()
    assert (result.ended.failure.code, result.ended.result) == (Code.INVALID_RESULT, "")
    assert len(stubborn.requests) == 3
    with pytest.raises(TurnFailedError, match='"count" is a required property'):
        result.parse(Verdict)

    result = client.prompt(
        session_id, f"{phrase} refuse", result_schema=Verdict, max_steps=2
    ).result()
    assert (result.ended.reason, len(stubborn.requests)) == (v1.TURN_END_REASON_STEP_BUDGET, 5)

    plain = client.prompt(session_id, f"{phrase} refuse").result()
    assert (plain.completed, plain.ended.result, len(stubborn.requests)) == (True, "", 6)


def test_a_budget_ends_the_turn_before_the_next_model_call(
    client, model, new_session, phrase, workspace
):
    session_id = new_session(sandbox="workspace-write")
    usage = Tokens(input=50, cache_read=30, output=20)
    loop = model.on(f"{phrase} loop", Reply(Shell("echo step >> steps"), usage=usage))

    def run(**budget):
        loop.requests.clear()
        (workspace / "steps").write_text("")
        result = client.prompt(session_id, f"{phrase} loop", **budget).result()
        assert not any(each.is_error for each in messages(result.events, v1.ROLE_TOOL))
        assert not of_kind(result.events, "notice")
        steps = (workspace / "steps").read_text().count("step")
        assert result.usage.output_tokens == steps * usage.output
        return result.ended.reason, len(loop.requests), steps

    assert run(max_steps=1) == (v1.TURN_END_REASON_STEP_BUDGET, 1, 1)
    assert run(max_steps=3, max_tokens=1000) == (v1.TURN_END_REASON_STEP_BUDGET, 3, 3)
    assert run(max_tokens=200) == (v1.TURN_END_REASON_TOKEN_BUDGET, 2, 2)
    assert run(max_tokens=201) == (v1.TURN_END_REASON_TOKEN_BUDGET, 3, 3)

    model.on(f"{phrase} wait", Reply("Thinking", Gate()))
    slow = client.prompt(session_id, f"{phrase} wait", max_seconds=0.5).result()
    assert slow.ended.reason == v1.TURN_END_REASON_TIME_BUDGET

    for budget in ({"max_steps": 2, "max_tokens": 130, "max_seconds": 100}, {}):
        name = f"{phrase} just {len(budget)}"
        script = model.on(name, Shell("true"), "Just enough")
        result = client.prompt(session_id, name, **budget).result()
        assert (result.completed, result.text) == (True, "Just enough")
    assert len(script.requests[-1].tool_results) == 11


@pytest.mark.parametrize("engine", DELEGATE)
def test_a_subagents_steps_count(client, model, new_session, engine, phrase):
    session_id = new_session()
    delegating = DELEGATE[engine](f"{phrase} subtask")
    waiting = Gate()
    model.on(f"{phrase} delegate", *delegating, Reply("Waiting", waiting))

    helper = model.on(f"{phrase} subtask", Shell("true"))

    turn = client.prompt(session_id, f"{phrase} delegate", max_steps=len(delegating) + 4)

    assert turn.result().ended.reason == v1.TURN_END_REASON_STEP_BUDGET
    (child,) = client.list_sessions(parent_id=session_id)
    eventually(lambda: not client.get_session(child.id).running_turn_id)
    assert len(helper.requests) in (3, 4)  # The parent's next reply may not have begun yet.


@pytest.mark.parametrize("engine", DELEGATE)
def test_a_subagent_that_outlives_its_turn_spends_that_turns_budget_and_no_other(
    client, model, new_session, engine, phrase
):
    session_id, late, thinking = new_session(), Gate(), Gate()
    steps = [*DELEGATE[engine](f"{phrase} subtask"), "Sent"]
    model.on(f"{phrase} delegate", *steps, "Heard")
    helper = model.on(f"{phrase} subtask", Reply(late, Shell("true")), Shell("true"))
    model.on(f"{phrase} next", Reply("Next", thinking))
    first = client.prompt(session_id, f"{phrase} delegate", max_steps=len(steps) + 2)
    child = read_up_to(first, "subagent_started").session_id
    assert first.result().completed
    second = client.prompt(session_id, f"{phrase} next", max_steps=1)
    read_up_to(second, "chunk")

    late.open()
    eventually(lambda: len(messages(client.watch(child), v1.ROLE_TOOL)) == 2)
    thinking.open()

    assert (second.result().completed, second.result().text) == (True, "Next")
    ended = until_its_turn_ends(client, child)[-1].turn_ended
    assert (ended.reason, len(helper.requests)) == (v1.TURN_END_REASON_STEP_BUDGET, 2)
    model.on(f"{phrase} last", "Still here")
    assert client.prompt(session_id, f"{phrase} last").result().text == "Still here"


@pytest.mark.parametrize("engine", WAKING)
def test_a_turn_that_the_engine_begins_spends_the_last_prompts_budget(
    client, model, new_session, engine, phrase, workspace
):
    session_id = new_session()
    waiting = BACKGROUND[engine]("until [ -e go ]; do sleep 0.05; done")
    script = model.on(phrase, waiting, "Started", Shell("true"))
    last_seq = client.prompt(session_id, phrase, max_steps=4).result().events[-1].seq

    (workspace / "go").touch()

    ended = until_its_turn_ends(client, session_id, last_seq)[-1].turn_ended
    assert (ended.reason, len(script.requests)) == (v1.TURN_END_REASON_STEP_BUDGET, 4)
