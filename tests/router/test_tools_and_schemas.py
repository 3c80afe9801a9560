"""What the router takes as tools, schemas and budgets, and how the client serves functions."""

import asyncio
import functools
import threading

import pytest

from omniloop import FunctionTool, v1
from omniloop.content.text import CUT_MARK
from omniloop.limits import MAX_HOST_TOOLS, MAX_JSON_DEPTH, MAX_RESPONSE_BYTES
from omniloop.service.status import Reason
from tests.support import read_up_to, refused

DEEP = '{"not":' * MAX_JSON_DEPTH + "{}" + "}" * MAX_JSON_DEPTH


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([{"name": "two words"}], "must be a letter"),
        ([{"name": "a\n"}], "must be a letter"),
        ([{"name": "a"}] * 2, "Two tools are named a"),
        ([{"name": f"t{n}"} for n in range(MAX_HOST_TOOLS + 1)], "The limit is 100"),
        ([{"name": "a", "description": "x" * 250_000}], "The limit is 250,000"),
        ([{"name": "a", "input_schema": '{"type": "string"}'}], 'must have "type": "object"'),
        ([{"name": "a", "timeout_seconds": float("nan")}], "from 0 to 86,400"),
    ],
)
def test_a_bad_tool_is_refused(new_session, tools, words):
    with refused(Reason.INVALID_FIELD, words):
        new_session(tools=[v1.HostTool(**tool) for tool in tools])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"result_schema": "{"}, "is not JSON"),
        ({"result_schema": "[]"}, "is not a JSON object"),
        ({"result_schema": {"type": "strnig"}}, "is not a valid JSON Schema"),
        ({"result_schema": {"pattern": "("}}, "is not a valid JSON Schema"),
        ({"result_schema": {"$ref": "#/nowhere"}}, "is not a valid JSON Schema"),
        ({"result_schema": {"$ref": "http://127.0.0.1:1/a"}}, "Retrieval is disabled"),
        ({"result_schema": DEEP}, "nested more than 64"),
        ({"result_schema": "[" * 90_000}, "nested more than 64"),
        ({"result_schema": {"title": "x" * 100_000}}, "The limit is 100,000"),
        ({"result_schema": threading.Thread}, "has no JSON Schema"),
        ({"max_seconds": -1}, "max_seconds must be from 0"),
        ({"max_steps": -1}, "out of range"),
    ],
)
def test_a_bad_schema_or_budget_is_refused(client, session, options, words):
    with refused(Reason.INVALID_FIELD, words):
        client.prompt(session, "say hello", **options)
    assert client.get_session(session).last_seq == 0


def test_an_engine_that_lacks_a_capability_is_not_given_the_session(new_session, configure):
    configure(more='[mcp_servers.any]\ncommand = ["true"]')
    with refused(Reason.NOT_SUPPORTED, "'mcp'"):
        new_session(mcp_servers="any")


def test_a_budget_holds_on_an_engine_that_does_not_ask_before_its_calls(client, session):
    result = client.prompt(session, "tool; tool; hang", max_steps=2).result()
    assert result.ended.reason == v1.TURN_END_REASON_STEP_BUDGET
    assert result.usage.output_tokens == 10


def test_a_function_runs_once_however_often_its_turn_is_read(system, client, new_session):
    runs = []

    async def count() -> list[int]:
        runs.append(len(runs))
        return runs

    def flood():
        return "x" * MAX_RESPONSE_BYTES

    session = new_session(tools=[count, flood])
    for _ in range(2):
        assert client.prompt(session, "call count", request_id=session).result().text == "[0]"
    assert client.prompt(session, "call flood").result().text.endswith(CUT_MARK)

    with system.client() as later:
        read_up_to(turn := later.prompt(session, "call count"), "interaction_requested")
        read_up_to(later.watch(session, after_seq=0, follow=True, tools=[count]), "turn_ended")
        assert runs == [0]
        events = later.watch(session, follow=True, tools=[count])
        next(e for e in events if e.turn_id == turn.id and e.HasField("turn_ended"))
        later.set_tools(session, [count])
        assert later.prompt(session, "call count").result().text == "[0,1,2]"


async def test_an_async_function_behind_a_plain_decorator_is_awaited(system, client, new_session):
    async def answer() -> str:
        return "Awaited"

    decorated = functools.wraps(answer)(lambda: answer())  # noqa: PLW0108
    session = new_session(tools=[decorated])

    blocking = await asyncio.to_thread(lambda: client.prompt(session, "call answer").result())
    async with system.async_client() as other:
        other.set_tools(session, [decorated])
        result = await (await other.prompt(session, "call answer")).result()

    assert (blocking.text, result.text) == ("Awaited", "Awaited")


async def test_the_async_client_runs_functions_aside_and_cancels_a_withdrawn_one(system, workspace):
    stopped = asyncio.Event()

    async def forever():
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    def thread() -> bool:
        return threading.current_thread() is threading.main_thread()

    async with system.async_client() as client:
        tools = [FunctionTool(forever, name="wait", timeout_seconds=0.5), thread]
        session = await client.create_session(engine="fake", cwd=workspace, tools=tools)
        result = await (await client.prompt(session.id, "call wait; call thread")).result()
        await stopped.wait()
        await client.delete_session(session.id)

    assert "no result in 0.5 s" in result.messages[2].content[0].text
    assert result.text == "false"
