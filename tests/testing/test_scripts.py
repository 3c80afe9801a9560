"""Matching, pacing and waiting, which are the same in every wire format."""

import asyncio
import io
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import aiohttp
import pytest

from omniloop.errors import OmniloopError
from omniloop.testing import (
    DEFAULT_ANSWER,
    DEFAULT_USAGE,
    Cut,
    Gate,
    Reply,
    ScriptedModel,
    Text,
    Tokens,
    ToolCall,
)
from omniloop.testing.model import MAX_REQUEST_BYTES


@pytest.fixture
async def http(model):
    async with aiohttp.ClientSession(model.url) as session:
        yield session


def body(*messages, **fields):
    """A string stands for a user message."""
    messages = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    return {"model": "m", "messages": messages, **fields}


def assistant(text):
    return {"role": "assistant", "content": text}


def ask(model, *messages, **fields):
    with urlopen(f"{model.url}/v1/messages", json.dumps(body(*messages, **fields)).encode()) as r:
        return json.load(r)["content"][0]["text"]


def stream(http, prompt):
    return http.post("/v1/messages", json=body(prompt, stream=True))


async def events_of(response):
    async for line in response.content:
        if line.startswith(b"data: "):
            yield json.loads(line.removeprefix(b"data: "))


async def next_types(events, count):
    return [(await anext(events))["type"] for _ in range(count)]


def test_replies_come_in_order_the_last_repeats_and_each_is_billed(model):
    script = model.on("count", Reply("one", usage=Tokens(1, 2, 3, 4, 1)), "two")
    assert [ask(model, "count") for _ in range(3)] == ["one", "two", "two"]
    assert script.billed == Tokens(201, 42, 3, 4, 1)
    assert script.wait_for_requests(3) == model.requests


def test_the_phrase_that_the_user_said_last_wins(model):
    for phrase in ("apple", "pear", "job 1", "job 12", "prickly pear"):
        model.on(phrase, phrase)
    result = {"role": "user", "content": [{"type": "tool_result", "content": "pear"}]}

    assert ask(model, "apple, then pear") == "pear"
    assert ask(model, "pear", assistant("ok"), "apple", assistant("ok"), "go on") == "apple"
    assert ask(model, "apple", assistant("pear"), result, system="pear") == "apple"
    assert ask(model, "job 12") == "job 12"
    assert ask(model, "a prickly pear") == "prickly pear"
    assert ask(model, "plum") == DEFAULT_ANSWER


def test_a_function_serves_each_conversation_by_its_own_step(model):
    model.on("walk", lambda request: f"step {request.step}")
    assert ask(model, "walk", assistant("a"), "on", assistant("b")) == "step 2"
    assert ask(model, "sit", assistant("a"), "walk") == "step 0"


def test_titles_and_probes_use_no_reply(model):
    script = model.on("work", "first", "second")
    ask(model, "work", max_tokens=1)
    ask(model, "work", system="Create a concise title for this session.")
    assert (script.requests, script.billed) == ([], Tokens())

    assert ask(model, "work", system="You write code. " * 50 + "Use Title Case.") == "first"
    assert ask(model, "work", system="Mind the title.", tools=[{"name": "bash"}]) == "second"


async def test_a_gate_holds_a_block_open(model, http):
    gate = Gate()
    script = model.on("hold", Reply("before", gate, "after", "a second block"))
    async with stream(http, "hold") as response:
        await gate.wait_reached_async()
        events = events_of(response)
        assert (await next_types(events, 3))[-1] == "content_block_delta"
        assert script.billed == Tokens()
        gate.open()
        rest = [event async for event in events]

    deltas = [(e["index"], e["delta"]["text"]) for e in rest if e["type"] == "content_block_delta"]
    assert deltas == [(0, "after"), (1, "a second block")]
    assert script.billed == DEFAULT_USAGE
    assert not script.requests[0].hung_up


def test_a_gate_holds_only_its_own_conversation_and_can_be_awaited_from_sync_code(model):
    gate = Gate()
    model.on("hold", Reply(gate, "released"))
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(ask, model, "hold")
        gate.wait_reached()
        assert ask(model, "someone else") == DEFAULT_ANSWER
        assert not held.done()
        gate.open()
        assert held.result() == "released"


@pytest.mark.parametrize(
    "reply",
    [Reply("a", Gate()), Reply(Text(["a"] * 100_000), delay=0.01)],
    ids=["at a gate", "between deltas"],
)
async def test_a_client_that_hangs_up_is_noticed_and_not_billed(model, http, reply):
    script = model.on("leave", reply)
    async with stream(http, "leave") as response:
        (request,) = await script.wait_for_requests_async(1)
        await next_types(events_of(response), 3)
        assert not request.hung_up
        response.close()
    await request.wait_hung_up_async()
    assert script.billed == Tokens()


async def test_one_client_leaving_a_gate_leaves_the_others_waiting(model, http):
    gate = Gate()
    script = model.on("hold", Reply(gate, "released"))
    async with stream(http, "hold") as leaver, stream(http, "hold") as stayer:
        leaver.close()
        await script.requests[0].wait_hung_up_async()
        gate.open()
        assert "released" in await stayer.text()


async def test_a_cut_drops_the_connection_after_what_came_before(model, http):
    gate = Gate()
    script = model.on("cut", Reply(ToolCall("f", "{"), gate, Cut(), "never sent"))
    async with stream(http, "cut") as response:
        events = events_of(response)
        assert (await next_types(events, 4))[-1] == "content_block_stop"
        gate.open()
        with pytest.raises(aiohttp.ClientPayloadError):
            await anext(events)
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await http.post("/v1/messages", json=body("cut"))
    assert script.billed == Tokens()
    assert not any(request.hung_up for request in script.requests)


async def test_a_long_answer_arrives_whole_even_with_a_lone_surrogate(model, http):
    deltas = [f"{number} " for number in range(20_000)] + ["\ud800"]
    model.on("long", Text(deltas))
    async with stream(http, "long") as response:
        events = [event async for event in events_of(response)]
    assert [e["delta"]["text"] for e in events if e["type"] == "content_block_delta"] == deltas


async def test_request_bodies_are_taken_up_to_the_limit(model, http):
    request = json.dumps(body("big")).encode()
    for size, status in [(MAX_REQUEST_BYTES, 200), (MAX_REQUEST_BYTES + 1, 413)]:
        async with http.post("/v1/messages", data=io.BytesIO(request.ljust(size))) as response:
            assert response.status == status


@pytest.mark.parametrize("data", [b"", b"\xff", b"[]", b'{"model": "m", "messages": [1]}'])
async def test_a_malformed_request_is_refused(http, data):
    async with http.post("/gateway/v1/chat/completions", data=data) as response:
        assert response.status == 400
        assert "Not a valid openai-completions request" in await response.text()


@pytest.mark.expects_error("library", match="The script failed")
async def test_an_exception_in_a_script_reaches_the_client(model, http):
    model.on("break", lambda request: request.tool_results[0])
    async with stream(http, "break") as response:
        assert response.status == 400
        assert "IndexError" in await response.text()


async def test_a_wait_that_times_out_says_for_what(model):
    script = model.on("never", "unused")
    with pytest.raises(TimeoutError, match="request 2 of 'never'"):
        script.wait_for_requests(2, timeout=0)
    with pytest.raises(TimeoutError, match="reach the gate"):
        await Gate().wait_reached_async(timeout=0)


async def test_leaving_the_block_drops_held_replies_and_frees_the_port():
    async with aiohttp.ClientSession() as http:
        with ScriptedModel() as model:
            model.on("hold", Gate())
            url = f"{model.url}/v1/messages"
            held = await http.post(url, json=body("hold", stream=True))
        with pytest.raises(aiohttp.ClientPayloadError):
            await asyncio.wait_for(held.read(), 60)
        with pytest.raises(aiohttp.ClientConnectorError):
            await http.post(url)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.on("no replies"), "at least one reply"),
        (lambda model: model.on("", "no phrase"), "needs a phrase"),
        (lambda model: model.on("list", ["a", "b"]), "cannot be part of a Reply"),
        (lambda model: Reply(finish="length"), "max_tokens"),
        (lambda model: model.base_url("openai"), "openai-responses"),
    ],
)
def test_a_mistake_in_a_script_is_named_at_once(model, mistake, message):
    with pytest.raises(OmniloopError, match=message):
        mistake(model)
