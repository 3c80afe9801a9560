"""What the relay does around a call: its key, its retries, its repairs and its cost."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from omniloop import v1
from omniloop.failures import Code
from omniloop.kit.relay.formats.neutral import Seal
from tests.kit.in_process import until
from tests.relay_harness import (
    CHAT,
    GOOD_CHAT,
    HELLO,
    KEY,
    MESSAGES,
    RESPONSES,
    USAGE_CHUNK,
    answering,
    chunk,
    error,
    sse,
)

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def saying(*messages):
    return {**HELLO, "messages": list(messages)}


async def test_a_sound_call_passes_byte_for_byte_with_the_key_in_place_of_the_token(new_agent):
    sent = b'{ "model":"m",\n "messages": [ ],"stream":true}'
    async with answering(GOOD_CHAT) as server:
        agent = new_agent(f"{server.url}/openai?api-version=1", headers={"X-Team": "birds"})
        assert await agent.call(sent, "/chat/completions?beta=true", x_own="1") == (200, GOOD_CHAT)

    (seen,) = server.seen
    assert (seen.data, seen.path) == (sent, "/openai/chat/completions?api-version=1&beta=true")
    assert [seen.headers[name] for name in ("authorization", "x-team", "x_own")] == [
        *(f"Bearer {KEY}", "birds", "1")
    ]
    assert KEY not in str(agent.route)
    assert agent.route.api_key not in str(dict(seen.headers))


async def test_a_token_is_good_only_for_model_calls_and_only_until_it_is_revoked(new_agent):
    async with answering(GOOD_CHAT) as server:
        agent = new_agent(server.url)
        for path in ("/files", "/organization/admin_api_keys", "/admin/chat/completions"):
            assert (await agent.call(path=path))[0] == 404
        new_agent.relay.revoke(agent.caller)
        assert (await agent.call())[0] == 401
    assert not server.seen


async def test_a_retry_waits_as_it_is_told_and_says_when_it_will_come(new_agent):
    times = []

    def note(answer):
        return lambda _: times.append(time.time()) or answer

    early_error = sse(
        chunk(role="assistant"), {"error": {"type": "overloaded_error", "message": "Busy"}}
    )
    answers = error(429, "Slow down", retry_after="0.2"), early_error, GOOD_CHAT
    async with answering(*map(note, answers)) as server:
        agent = new_agent(server.url, max_busy_retries=2)
        assert await agent.call() == (200, GOOD_CHAT)

    assert agent.notices == [
        "Retry 1 of 2 in 0.2 s: HTTP 429: Slow down",
        "Retry 2 of 2 in 0.0 s: Busy",
    ]
    assert times[0] + 0.2 <= agent.reports[0].retry_at <= times[1] + 0.01
    assert agent.caller.end_turn(None) is None


async def test_replies_that_break_off_share_the_retries_of_calls_that_are_refused(new_agent):
    async with answering(error(500, "Down"), sse(chunk(content="Hal"))) as server:
        agent = new_agent(server.url, max_retries=2)
        statuses = [(await agent.call())[0] for _ in range(3)]

    assert (statuses, len(server.seen)) == ([None, None, 400], 3)
    assert agent.caller.end_turn(None).code is Code.TRANSPORT


async def test_a_refusal_in_mid_reply_is_not_sent_again_and_spares_the_other_agents(new_agent):
    async def refusing(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(sse(chunk(content="Well")))
        await until(lambda: seen)
        await response.write(sse(chunk("content_filter")))
        return response

    seen, subagent = [], {"x-omniloop-subagent": "helper"}
    async with answering(refusing, GOOD_CHAT) as server:
        agent = new_agent(server.url, max_retries=3)
        agent.caller.hooks.reply_reader = lambda _: seen.append
        statuses = [(await agent.call(**headers))[0] for headers in (subagent, {}, subagent)]

    assert (statuses, len(server.seen)) == ([None, 200, 400], 2)
    assert (agent.caller.end_turn(None), agent.caller.end_turn("helper").code) == (
        None,
        Code.REFUSAL,
    )


async def test_a_key_that_a_provider_repeats_reaches_neither_the_agent_nor_the_log(new_agent):
    async with answering(error(400, f"What is {KEY}?")) as server:
        agent = new_agent(server.url)
        _, body = await agent.call()

    assert json.loads(body) == {"error": {"message": "What is [redacted]?"}}
    assert agent.caller.end_turn(None).words == "HTTP 400: What is [redacted]?"


async def test_a_redirect_is_followed_on_its_own_host_and_named_otherwise(new_agent):
    def to(location):
        return web.Response(status=308, headers={"location": location}, body=b"")

    async with answering(
        to("/moved/chat/completions"), GOOD_CHAT, to("http://localhost:1/x")
    ) as server:
        agent = new_agent(server.url)
        assert await agent.call() == (200, GOOD_CHAT)
        assert "redirects to http://localhost:1/x" in (await agent.failure()).words


async def test_a_wrong_path_gets_the_likely_fix(new_agent):
    async with answering(error(404, "Not found")) as server:
        words = (await new_agent(server.url).failure()).words
    assert "went to /chat/completions" in words
    assert "ends in /v1" in words


def refusing_if(mark, message):
    return lambda seen: error(400, message) if mark in seen.data else GOOD_CHAT


BAD_CALL = {"id": "c", "function": {"name": "f", "arguments": '{"oops'}}


@pytest.mark.parametrize(
    ("message", "mark", "words"),
    [
        ({"role": "user", "content": [IMAGE]}, b"image_url", "unknown variant `image_url`"),
        (
            {"role": "assistant", "content": "Hi", "reasoning_details": [{"signature": "old"}]},
            *(b"signature", "Invalid `signature` in `thinking` block"),
        ),
        ({"role": "assistant", "tool_calls": [BAD_CALL]}, rb'": "{\"oops', "Unterminated string"),
    ],
)
async def test_a_history_that_a_provider_always_refuses_is_repaired(
    new_agent, message, mark, words
):
    async with answering(refusing_if(mark, words)) as server:
        agent = new_agent(server.url)
        for _ in range(2):
            assert await agent.call(saying(message)) == (200, GOOD_CHAT)
    assert len(agent.notices) == 1


async def test_a_model_that_takes_no_images_gets_words_but_a_tools_arguments_stay(new_agent):
    image = {"type": "image", "source": {}}
    use = {"type": "tool_use", "id": "c", "name": "draw", "input": image}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [image]}
    call = saying({"role": "assistant", "content": [use]}, {"role": "user", "content": [result]})
    async with answering(error(401, "Enough")) as server:
        agent = new_agent(server.url, MESSAGES, model=v1.ModelDescription())
        await agent.call(call)

    asked, answered = (message["content"][0] for message in server.seen[0].body["messages"])
    assert (asked, answered["content"][0]["type"]) == (use, "text")
    assert "images = true" in agent.notices[0]


async def test_reasoning_from_a_translated_route_never_reaches_the_agents_own_provider(new_agent):
    own, sealed = (
        {"type": "thinking", "thinking": "Hm", "signature": signature}
        for signature in ("Anthropic's own", Seal("google", "x").packed())
    )
    replies = ({"role": "assistant", "content": content} for content in ([own, sealed], [sealed]))
    async with answering(error(401, "Enough")) as server:
        await new_agent(server.url, MESSAGES).call(saying(*replies))

    assert server.seen[0].body["messages"] == [{"role": "assistant", "content": [own]}]


async def test_an_overflow_is_left_to_the_agent_unless_its_summary_overflows_too(new_agent):
    def small_window(seen):
        return (
            error(400, "exceeds the available context size") if len(seen.data) > 9000 else GOOD_CHAT
        )

    long = saying({"role": "user", "content": "start " + "x" * 30_000 + " end"})
    async with answering(small_window) as server:
        agent = new_agent(server.url)
        status, body = await agent.call(long)
        assert (status, b"prompt is too long" in body, len(server.seen)) == (400, True, 1)
        assert await agent.call(long) == (200, GOOD_CHAT)

    kept = server.seen[-1].body["messages"][0]["content"]
    assert (kept[:6], kept[-4:], len(agent.notices)) == ("start ", " end", 1)


async def test_a_call_is_priced_only_if_its_price_is_known_and_a_guess_is_said(new_agent):
    priced = v1.ModelDescription(prices=[{"input": 3, "output": 15}])
    without_usage = GOOD_CHAT.replace(sse(USAGE_CHUNK), b"")
    async with answering(GOOD_CHAT, GOOD_CHAT, without_usage) as server:
        agents = [new_agent(server.url, model=model) for model in (priced, None, None)]
        for agent in agents:
            await agent.call()

    assert [agent.caller.take_cost() for agent in agents] == [pytest.approx(0.0045), None, None]
    assert ["guesses" in "".join(agent.notices) for agent in agents] == [False, False, True]


async def test_a_commands_key_is_kept_until_it_is_refused(new_agent, tmp_path):
    count = tmp_path / "count"
    command = ["sh", "-c", f"echo >> {count}; echo made-up-key-$(wc -l < {count})"]
    async with answering(GOOD_CHAT, GOOD_CHAT, error(401, "Expired"), GOOD_CHAT) as server:
        agent = new_agent(server.url, api_key_command=command, api_key_seconds=300)
        assert [(await agent.call())[0] for _ in range(3)] == [200] * 3
        broken = new_agent(
            server.url, api_key_command=["sh", "-c", "echo Log in first >&2; exit 3"]
        )
        failure = await broken.failure()

    assert [seen.headers["authorization"][-1] for seen in server.seen] == ["1", "1", "1", "2"]
    assert (failure.code, "status 3. Log in first" in failure.words) == (Code.AUTH, True)


async def test_a_refused_side_call_does_not_fail_the_conversation(new_agent):
    side = saying({"role": "user", "content": "Summarise this page"})
    async with answering(error(400, "Content Exists Risk"), GOOD_CHAT) as server:
        agent = new_agent(server.url)
        statuses = [(await agent.call(body))[0] for body in (side, side, HELLO)]
    assert (statuses, len(server.seen)) == ([400, 400, 200], 2)


async def test_only_the_images_that_were_refused_stay_out_also_after_a_keep_alive(new_agent):
    async def refusing(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b": PROCESSING\n\n")
        heard = agent.caller.heard_at
        await until(lambda: agent.caller.heard_at > heard)
        await response.write(sse({"error": {"code": 400, "message": "Bad image"}}))
        return response

    new = {**IMAGE, "image_url": {"url": "data:image/png;base64,BBBB"}}
    async with answering(refusing, GOOD_CHAT) as server:
        agent = new_agent(server.url)
        for images in ([IMAGE], [IMAGE, new]):
            assert (await agent.call(saying({"role": "user", "content": images})))[0] == 200

    sent = [(b"AAAA" in seen.data, b"BBBB" in seen.data) for seen in server.seen]
    assert sent == [(True, False), (False, False), (False, True)]


async def test_an_output_limit_that_does_not_fit_is_lowered_before_anything_is_cut(new_agent):
    words = (
        "maximum context length is 131072 tokens (70000 in the messages, 65536 in the completion)"
    )
    async with answering(refusing_if(b"65536", words)) as server:
        assert (await new_agent(server.url).call({**HELLO, "max_tokens": 65536}))[0] == 200
    assert server.seen[1].body == {**HELLO, "max_tokens": 8192}


@pytest.mark.parametrize(
    ("api", "mark", "words"),
    [
        (
            RESPONSES,
            b'"summary"',
            "Your organization must be verified to generate reasoning summaries",
        ),
        (RESPONSES, b'"namespace"', "unknown variant `namespace`, expected `function`"),
        (CHAT, b'"high"', "Function tools with reasoning_effort are not supported"),
    ],
)
async def test_a_setting_that_is_refused_is_left_out_from_then_on(new_agent, api, mark, words):
    tools = [{"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "t"}]}]
    call = {
        "model": "m",
        "input": [],
        "tools": tools,
        "reasoning": {"summary": "auto"},
        "stream": True,
    }
    good = GOOD_CHAT if api == CHAT else sse({"type": "response.completed", "response": {}})
    async with answering(lambda seen: error(400, words) if mark in seen.data else good) as server:
        agent = new_agent(server.url, api, RESPONSES, effort="high")
        assert [(await agent.call(call))[0] for _ in range(2)] == [200, 200]
    assert len(server.seen) == 3


async def test_a_call_that_is_cancelled_costs_what_it_had_used(new_agent):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        start = {"type": "message_start", "message": {"usage": {"input_tokens": 500_000}}}
        await response.write(sse(start, {"type": "content_block_stop", "index": 0}))
        await asyncio.Future()

    seen = []
    async with answering(endless) as server:
        agent = new_agent(server.url, MESSAGES, model=v1.ModelDescription(prices=[{"input": 2}]))
        agent.caller.hooks.reply_reader = lambda _: seen.append
        calling = asyncio.create_task(agent.call())
        await until(lambda: seen)
        calling.cancel()
        assert await until(agent.caller.take_cost) == 1


async def test_a_slow_call_is_kept_alive_and_can_still_be_retried(new_agent, monkeypatch):
    monkeypatch.setattr("omniloop.kit.relay.call.KEEP_ALIVE_SECONDS", 0.01)
    async with answering(error(429, "Wait", retry_after="0.1"), GOOD_CHAT) as server:
        status, data = await new_agent(server.url, max_retries=1).call()

    assert (status, data.startswith(b": waiting\n\n")) == (200, True)
    assert data.replace(b": waiting\n\n", b"") == GOOD_CHAT
