"""A session's host can give its agent tools."""

import json

import pytest
from pydantic import BaseModel

from omniloop import FunctionTool, v1
from omniloop.service.status import Reason
from omniloop.testing import CallTool, Gate, Reply
from omniloop.vocabulary import Api
from tests.e2e.test_subagents import DELEGATE
from tests.support import eventually, messages, of_kind, read_up_to, refused, text_of

SLOW = v1.HostTool(name="slow", description="Takes its time")


class Place(BaseModel):
    city: str


def results(events):
    return [(text_of(result), result.is_error) for result in messages(events, v1.ROLE_TOOL)]


def test_a_typed_function_is_a_tool_also_after_a_resume_and_in_a_fork(
    client, model, new_session, phrase
):
    calls = []

    def forecast(place: Place, days: int = 1) -> dict:
        """Tells the weather."""
        calls.append((place, days))
        if place.city == "Atlantis":
            raise LookupError("No such city")
        return {"sky": "clear"}

    session_id = new_session(tools=[forecast])
    oslo, atlantis = ({"place": {"city": city}} for city in ("Oslo", "Atlantis"))
    script = model.on(
        f"{phrase} ask",
        Reply(CallTool("forecast", oslo | {"days": 3}), CallTool("forecast", atlantis)),
        CallTool("forecast", {"place": {"town": "Oslo"}}),
        "Done",
    )

    result = client.prompt(session_id, f"{phrase} ask").result()

    assert result.text == "Done"
    assert sorted(calls, key=str) == [(Place(city="Atlantis"), 1), (Place(city="Oslo"), 3)]
    *answered, (complaint, is_error) = results(result.events)
    assert sorted((text.removeprefix("Error: "), failed) for text, failed in answered) == [
        ("LookupError: No such city", True),
        ('{"sky":"clear"}', False),
    ]
    assert is_error
    assert "city" in complaint
    asked = of_kind(result.events, "interaction_requested")
    made = [block.tool_call.id for block in result.messages[1].content]
    assert sorted(each.tool_call_id for each in asked) == sorted(made)
    assert "Tells the weather." in json.dumps(script.requests[0].body)
    assert any("clear" in text for text in script.requests[1].tool_results)
    assert not of_kind(result.events, "native")

    client.update_session(session_id, sandbox="workspace-write")  # This reopens it.
    fork = client.fork_session(session_id)
    for each in (session_id, fork.id):
        model.on(f"{phrase} {each}", CallTool("forecast", oslo), "Done")
        again = client.prompt(each, f"{phrase} {each}").result()
        assert results(again.events) == [('{"sky":"clear"}', False)]
    client.delete_session(fork.id)


def test_a_call_can_time_out_be_refused_or_be_cancelled(client, model, new_session, phrase):
    hasty = v1.HostTool(name="hasty", timeout_seconds=0.2)
    session_id = new_session(tools=[hasty, SLOW])
    model.on(phrase, CallTool("hasty"), *[CallTool("slow")] * 3, "Done")
    turn = client.prompt(session_id, phrase)

    late = read_up_to(turn, "interaction_requested")
    assert not read_up_to(turn, "interaction_resolved").HasField("response")
    with refused(Reason.INTERACTION_NOT_OPEN):
        client.respond(session_id, late.id, tool_result="Too late")
    asked = read_up_to(turn, "interaction_requested")
    with refused(Reason.INVALID_FIELD, "the tool's result"):
        client.respond(session_id, asked.id, allow=True)
    client.respond(session_id, asked.id, allow=False, message="Not today")
    largest = "x " * 49_000
    client.respond(session_id, read_up_to(turn, "interaction_requested").id, tool_result=largest)
    read_up_to(turn, "interaction_requested")
    client.cancel(session_id)

    assert turn.result().ended.reason == v1.TURN_END_REASON_CANCELLED
    timed_out, declined, large, _ = results(turn.result().events)
    assert ("no result in 0.2 s" in timed_out[0], timed_out[1]) == (True, True)
    assert ("Not today" in declined[0], declined[1]) == (True, True)
    assert ("x x x" in large[0], large[1]) == (True, False)
    assert client.prompt(session_id, phrase).result().text == "Done"


def test_a_call_outlives_the_router(start_system, engines, model, phrase, workspace):
    system = start_system(engines)
    script = model.on(phrase, lambda r: "Done" if r.tool_results else CallTool("slow"))
    runs = []

    def slow() -> str:
        runs.append(None)
        if len(runs) == 1:
            system.kill("router")
            system.start("router", wait=False)
        return "Worth the wait"

    with system.client() as client:
        turns = []
        for engine in engines:
            session = client.create_session(
                engine=engine,
                cwd=workspace,
                model=system.model_for(engine),
                tools=[FunctionTool(slow)],
            )
            turns.append(client.prompt(session.id, phrase))
        eventually(lambda: all(s.open_interaction_count for s in client.list_sessions()))

        for turn in turns:
            assert results(turn.result().events) == [("Worth the wait", False)]
    assert (len(runs), len(script.requests)) == (len(engines), 2 * len(engines))


@pytest.mark.engines("codex")
def test_codex_can_call_one_from_a_script_and_that_is_no_step(
    start_system, model, phrase, workspace
):
    def greet(name: str) -> str:
        return f"Hello, {name}"

    route = f'api = "openai-responses"\nbase_url = "{model.base_url(Api.OPENAI_RESPONSES)}"'
    script = model.on(phrase, CallTool("greet", {"name": "Ada"}), "Done")
    with start_system(["codex"], f"[providers.any]\n{route}").client() as client:
        session = client.create_session(
            engine="codex", cwd=workspace, model="any/gpt-6.1-sol", tools=[greet]
        )
        result = client.prompt(session.id, phrase, max_steps=2).result()

    assert result.completed
    assert "Hello, Ada" in script.requests[-1].tool_results[0]
    assert ("Hello, Ada", False) in results(result.events)


@pytest.mark.parametrize("engine", ["in-process", "claude-code"])
def test_a_subagents_call_moves_to_its_own_log_when_the_turn_ends(
    client, model, new_session, engine, phrase
):
    def slow() -> str:
        return "From the host"

    session_id, gate = new_session(tools=[SLOW]), Gate()
    model.on(f"{phrase} delegate", *DELEGATE[engine](f"{phrase} subtask"), Reply(gate, "Sent"))
    script = model.on(f"{phrase} subtask", CallTool("slow"), "Helped")
    turn = client.prompt(session_id, f"{phrase} delegate")
    child_id = read_up_to(turn, "subagent_started").session_id
    asked = read_up_to(turn, "interaction_requested")
    gate.open()
    assert turn.result().completed

    events = client.watch(child_id, follow=True, tools=[slow])
    assert read_up_to(events, "interaction_requested") == asked
    assert read_up_to(events, "turn_ended").reason == v1.TURN_END_REASON_COMPLETED
    assert "From the host" in script.requests[1].tool_results[0]
