"""A sound reply passes byte for byte, and one that is nearly right is mended."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omniloop.failures import Code
from omniloop.kit.relay.formats import PROVIDER_FORMATS
from omniloop.kit.relay.formats.anthropic_reply import AnthropicReader, AnthropicWriter
from omniloop.kit.relay.formats.framing import AwsChunks, ServerSentEvents
from omniloop.kit.relay.formats.neutral import Request
from omniloop.kit.relay.formats.reader import estimated_tokens
from omniloop.kit.relay.streams import ReplyStream, TranslatedStream
from omniloop.testing import Reasoning, Reply, Text, ToolCall, delivery
from omniloop.testing import request as scripted
from omniloop.testing.answer import prepare
from omniloop.testing.wire import WIRES
from omniloop.testing.wire.bedrock_invoke import BedrockInvoke
from omniloop.vocabulary import Api
from tests.call_ids import CALL_ID
from tests.relay_harness import CHAT, MESSAGES, RESPONSES, USAGE_CHUNK, chunk, sse

REPLY = Reply(
    Reasoning(["Hm", "m."]),
    Text(["Dé", 'jà "error"\n\n']),
    ToolCall("a", {"x": 1}),
    ToolCall("b", {}),
)


def written(wire, reply=REPLY):
    request = scripted.Request(wire.api, "", "m", {}, {}, scripted.Conversation([], [], None))
    answer = prepare(reply, request)
    return b"".join(delivery._steps(wire, answer, 0)) + wire.end(answer)


def direct(api, request=b"{}"):
    return ReplyStream(PROVIDER_FORMATS[api].framing(), PROVIDER_FORMATS[api].reader(request))


def direct_for(wire):
    is_invoke = isinstance(wire, BedrockInvoke)
    return ReplyStream(AwsChunks(), AnthropicReader(b"{}")) if is_invoke else direct(wire.api)


def translating(api):
    provider = PROVIDER_FORMATS[api]
    return TranslatedStream(
        provider.framing(), provider.reader(b"{}"), AnthropicWriter(Request("m"))
    )


def through(stream, data, cuts=()):
    ends = [0, *sorted(cut % len(data) for cut in cuts), len(data)]
    pieces = [data[start:end] for start, end in pairwise(ends) if end > start]
    return b"".join(map(stream.feed, pieces)) + stream.end()


def events_in(data):
    framing = ServerSentEvents()
    return [framing.decode(frame) for frame in framing.split(data)]


def as_message(api, data, cuts=()):
    stream = translating(api)
    through(stream, data, cuts)
    assert stream.reader.error is None
    return stream.writer.whole(stream.reader.stop, stream.reader.bill.tokens)


def calls_in(message):
    return [(b["name"], b["input"]) for b in message["content"] if b["type"] == "tool_use"]


cuts = st.lists(st.integers(0, 10_000), max_size=30)


@pytest.mark.parametrize("wire", WIRES, ids=lambda wire: type(wire).__name__)
@settings(max_examples=25)
@given(cuts=cuts, line_end=st.sampled_from([b"\n", b"\r\n"]))
def test_a_sound_reply_passes_byte_for_byte_however_it_is_cut_up(wire, cuts, line_end):
    data, stream = written(wire), direct_for(wire)
    if wire.api != Api.BEDROCK:
        data = (b": a comment\n\n" + data).replace(b"\r", b"").replace(b"\n", line_end)

    assert through(stream, data, cuts) == data
    tokens = stream.reader.bill.tokens
    assert (stream.reader.error, tokens.input_tokens, tokens.output_tokens) == (None, 100, 20)


@pytest.mark.parametrize(
    "wire", [w for w in WIRES if not isinstance(w, BedrockInvoke)], ids=lambda w: w.api
)
@settings(max_examples=15)
@given(cuts=cuts)
def test_a_translated_reply_is_the_same_however_it_is_cut_up(wire, cuts):
    message = as_message(wire.api, written(wire), cuts)

    thoughts = [block["thinking"] for block in message["content"] if block["type"] == "thinking"]
    assert ("".join(thoughts), message["content"][1]["text"]) == ("Hmm.", 'Déjà "error"\n\n')
    assert calls_in(message) == [("a", {"x": 1}), ("b", {})]
    assert message["stop_reason"] == "tool_use"


@pytest.mark.parametrize("wire", WIRES, ids=lambda wire: type(wire).__name__)
def test_a_reply_that_stops_short_is_never_taken_for_a_whole_one(wire):
    data, stream = written(wire), direct_for(wire)
    through(stream, data[: len(data) // 2])
    assert stream.reader.error.code is Code.TRANSPORT


def call(index, call_id, name, arguments):
    fields = {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}
    fields["function"] = {
        key: value for key, value in fields["function"].items() if value is not None
    }
    return chunk(tool_calls=[{key: value for key, value in fields.items() if value is not None}])


NEARLY_RIGHT_CALLS = {
    "empty ids": [call(0, "", "a", '{"x":'), call(0, "", None, "1}"), call(1, "", "b", "{}")],
    "no ids": [call(0, None, "a", '{"x":1}'), call(1, None, "b", "")],
    "one id": [call(0, "c", "a", '{"x":1}'), call(1, "c", "b", "{}")],
    "an earlier call's id": [call(0, "used", "a", '{"x":1}'), call(1, "c", "b", "{}")],
    "one index": [call(0, "c", "a", '{"x":1}'), call(0, "d", "b", "{}")],
    "one index and one id": [call(0, "c", "a", '{"x":1}'), call(0, "c", "b", "{}")],
    "no index and no id": [call(None, "", "a", '{"x":1}'), call(None, "", "b", "{}")],
    "objects": [call(0, "c", "a", {"x": 1}), call(1, "d", "b", {})],
    "repeated names": [
        call(0, "c", "a", '{"x"'),
        call(0, "c", "a", ":1}"),
        call(1, "d", "b", "{}"),
    ],
    "overlapping": [
        *(call(0, "c", "a", ""), call(1, "d", "b", "{")),
        *(call(0, None, None, '{"x":1}'), call(1, None, None, "}")),
    ],
}


@pytest.mark.parametrize("chunks", NEARLY_RIGHT_CALLS.values(), ids=list(NEARLY_RIGHT_CALLS))
def test_each_call_gets_an_id_and_an_index_of_its_own(chunks):
    data = sse(*chunks, chunk("tool_calls"), USAGE_CHUNK, "[DONE]")
    mended = through(direct(CHAT, b'{"tool_call_id": "used"}'), data)

    deltas = [event["choices"][0]["delta"] for event in events_in(mended)[: len(chunks)]]
    pieces = [piece for delta in deltas for piece in delta["tool_calls"]]
    ids = {(piece["index"], piece["id"]) for piece in pieces if piece.get("id")}
    assert (
        len({index for index, _ in ids}) == len({id_ for _, id_ in ids} - {"used"}) == len(ids) == 2
    )
    assert calls_in(as_message(CHAT, data)) == [("a", {"x": 1}), ("b", {})]


@pytest.mark.parametrize("api", [MESSAGES, RESPONSES])
@pytest.mark.parametrize("given_id", ["", "same"])
def test_call_ids_are_mended_in_the_other_apis_too(api, given_id):
    wire = next(wire for wire in WIRES if wire.api == api)
    faulty = CALL_ID.sub(json.dumps(given_id).encode(), written(wire))

    events = events_in(through(direct(api), faulty))

    parts = [event.get("content_block") or event.get("item") or {} for event in events]
    ids = [p.get("call_id", p.get("id")) for p in parts if p.get("name")]
    assert len({*ids} - {""}) == 2
    if api == RESPONSES:
        final = [item["call_id"] for item in events[-1]["response"]["output"] if "call_id" in item]
        assert ids == [final[0], final[0], final[1], final[1]]


@pytest.mark.parametrize(
    "ending", [[chunk("stop")], ["[DONE]"], [chunk("stop"), "[DONE]"], [USAGE_CHUNK, "[DONE]"]]
)
def test_a_chat_reply_gets_the_finish_reason_usage_and_end_that_it_lacks(ending):
    stream = direct(CHAT, b"x" * 4000)
    events = events_in(through(stream, sse(chunk(content="Hi"), *ending).rstrip()))

    reasons = [choice["finish_reason"] for event in events for choice in event.get("choices", ())]
    (usage,) = (event["usage"] for event in events if "usage" in event)
    assert (reasons, usage["prompt_tokens"], events[-1]) == (
        [None, "stop"],
        1000,
        {"type": "[DONE]"},
    )
    assert stream.reader.bill.is_estimated == (USAGE_CHUNK not in ending)


def test_the_other_apis_get_the_usage_and_the_stop_reason_that_they_lack():
    start, stop = {"type": "message_start", "message": {"id": "m"}}, {"type": "message_stop"}
    _, delta, _ = events_in(through(direct(MESSAGES, b"x" * 4000), sse(start, stop)))
    assert (delta["delta"]["stop_reason"], delta["usage"]["input_tokens"]) == ("end_turn", 1000)

    completed = {"type": "response.completed", "response": {"id": "r", "usage": None}}
    (event,) = events_in(through(direct(RESPONSES, b"x" * 4000), sse(completed)))
    assert event["response"]["usage"]["input_tokens"] == 1000


def anthropic_stop(reason):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 5}}}
    return sse(start, {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {}})


def responses_end(kind, *items, **response):
    done = ({"type": "response.output_item.done", "item": item} for item in items)
    return sse(*done, {"type": f"response.{kind}", "response": response})


REFUSAL_ITEM = {"type": "message", "content": [{"type": "refusal", "refusal": "I cannot help."}]}


@pytest.mark.parametrize(
    ("api", "data", "code", "words"),
    [
        (MESSAGES, anthropic_stop("refusal"), "REFUSAL", "refusal"),
        (
            MESSAGES,
            anthropic_stop("model_context_window_exceeded"),
            "CONTEXT_WINDOW_EXCEEDED",
            "window",
        ),
        (CHAT, sse(chunk("content_filter")), "REFUSAL", "content_filter"),
        (CHAT, sse(chunk(refusal="I cannot help."), chunk("stop")), "REFUSAL", "I cannot help."),
        (CHAT, sse({"error": {"message": "No", "code": "insufficient_quota"}}), "QUOTA", "No"),
        (CHAT, b'{"error": {"message": "Model not loaded"}}', "SERVER", "Model not loaded"),
        (CHAT, b"<html>Sign in to the Wi-Fi</html>", "INVALID_REQUEST", "Sign in to the Wi-Fi"),
        (RESPONSES, responses_end("completed", REFUSAL_ITEM), "REFUSAL", "I cannot help."),
        (
            RESPONSES,
            responses_end("incomplete", incomplete_details={"reason": "content_filter"}),
            *("REFUSAL", "content_filter"),
        ),
        (
            RESPONSES,
            responses_end("failed", error={"code": "cyber_policy", "message": "Flagged."}),
            *("REFUSAL", "Flagged."),
        ),
        (Api.GOOGLE, sse({"promptFeedback": {"blockReason": "SAFETY"}}), "REFUSAL", "SAFETY"),
        (
            Api.GOOGLE,
            sse({"candidates": [{"finishReason": "RECITATION"}]}),
            "REFUSAL",
            "recitation",
        ),
        (Api.BEDROCK, b"<html>Not an event stream</html>", "SERVER", "Not an event stream"),
    ],
)
def test_a_reply_with_the_status_200_can_still_be_a_failure(api, data, code, words):
    for stream in (translating(api), direct(api)):
        through(stream, data)
        assert stream.reader.error.code == code
        assert words in stream.reader.error.words


leaves = st.none() | st.integers(-1, 2) | st.sampled_from(["", "x", "tool_use", "function_call"])
FIELDS = (
    *("choices", "delta", "tool_calls", "function", "usage", "item", "response", "message", "type"),
    *("content_block", "index", "candidates", "content", "parts", "error", "finish_reason", "id"),
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner),
    max_leaves=8,
)
kinds = ("message_start", "content_block_start", "content_block_delta", "message_delta", "error")
kinds += ("response.output_item.added", "response.output_item.done", "response.completed")
events = st.fixed_dictionaries(
    {"type": st.sampled_from(kinds)}, optional=dict.fromkeys(FIELDS[:8], values)
)


@settings(max_examples=60)
@given(st.lists(events, min_size=1, max_size=3))
def test_no_reply_makes_the_relay_raise(events):
    for api in (MESSAGES, RESPONSES, CHAT, Api.GOOGLE):
        for stream in (direct(api), translating(api)):
            through(stream, sse(*events))
            assert stream.reader.error or stream.reader.is_complete


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({"choices": [{"usage": {"prompt_tokens": 50, "cached_tokens": 40}}]}, (10, 40, 0, 0)),
        (
            {"usage": {"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 810}},
            (5, 0, 805, 0),
        ),
        (
            {
                "usage": {
                    "prompt_tokens": 1,
                    "cost": 1,
                    "is_byok": True,
                    "cost_details": {"upstream_inference_cost": 20},
                }
            },
            (1, 0, 0, 21),
        ),
    ],
    ids=["Moonshot", "xAI", "OpenRouter with the user's own key"],
)
def test_usage_is_read_as_each_provider_states_it(last, expected):
    stream = direct(CHAT)
    through(stream, sse(chunk("stop", content="Hi"), last, "[DONE]"))
    used = stream.reader.bill.tokens
    assert (
        used.input_tokens,
        used.cache_read_tokens,
        used.output_tokens,
        used.cost_usd,
    ) == expected


def test_content_may_be_a_list_and_an_image_is_not_guessed_by_its_bytes():
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "Hi"}]
    thought, said = as_message(CHAT, sse(chunk("stop", content=parts)))["content"]
    assert (thought["thinking"], said["text"]) == ("Hm", "Hi")
    assert estimated_tokens(b'"' + b"AbC+" * 300_000 + b'"') == 1500
