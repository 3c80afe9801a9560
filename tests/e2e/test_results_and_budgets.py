"""What a prompt can ask of its turn: a typed result, and an end within a budget."""

from typing import Literal

import pytest
from pydantic import BaseModel

from omniloop import TurnFailedError, v1
from omniloop.failures import Code
from omniloop.testing import Gate, Reply, Shell, Tokens
from tests.e2e.test_subagents import DELEGATE
from tests.support import eventually, messages, of_kind, text_of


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
