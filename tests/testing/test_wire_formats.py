"""Each API's official SDK must understand the scripted model, and be understood by it."""

import json
from base64 import b64encode
from contextlib import closing

import botocore.config
import botocore.exceptions
import botocore.session
import pytest

from omniloop.testing import Fail, Image, Message, Reasoning, Reply, Text, Tokens, ToolCall

# Two of the SDKs take seconds to import, so only the worker that runs these tests imports them.
pytestmark = pytest.mark.xdist_group("sdks")

USAGE = Tokens(input=11, output=7, cache_read=13, cache_write=17, reasoning=3)
ARGUMENTS = {"city": "Zürich", "days": [1, 2]}
FULL_REPLY = Reply(
    Reasoning(["Let me ", "see."]),
    Text(["Grüß ", "dich\n\n", "\u2028"]),
    ToolCall("weather", ARGUMENTS),
    ToolCall("weather", {}),
    usage=USAGE,
)
ANSWER = "Grüß dich\n\n\u2028"
SCHEMA = {"type": "object", "properties": {}}
PICTURE = b"\x89PNG pixels"
PICTURE_BASE64 = b64encode(PICTURE).decode()
PICTURE_URL = f"data:image/png;base64,{PICTURE_BASE64}"
HELLO = [{"role": "user", "content": "hello"}]
MESSAGES_BODY = {"max_tokens": 99, "messages": HELLO}
CONVERSE_BODY = {"messages": [{"role": "user", "content": [{"text": "hello"}]}]}
BEDROCK_MODEL = "arn:aws:bedrock:us-east-1:1:inference-profile/us.claude-v1:0"

streamed_or_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture
def anthropic_sdk(model):
    import anthropic

    url = model.base_url("anthropic-messages")
    with anthropic.Anthropic(base_url=url, api_key="made-up", max_retries=0) as client:
        yield client


@pytest.fixture
def gpt(model):
    import openai

    url = model.base_url("openai-responses")
    with openai.OpenAI(base_url=url, api_key="made-up", max_retries=0) as client:
        yield client


@pytest.fixture
def bedrock(model):
    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=model.base_url("bedrock") + "/a/gateway",
        aws_access_key_id="made-up",
        aws_secret_access_key="made-up",
        config=botocore.config.Config(retries={"total_max_attempts": 1}),
    )
    with closing(client):
        yield client


def assert_reads_as_the_weather_conversation(request, api):
    assert (request.api, request.system, request.tools) == (api, "Be brief.", ["weather"])
    assert request.messages == [
        Message("user", "hello", (Image("image/png", PICTURE),)),
        Message("assistant", "Looking.", tool_calls=("weather({})",)),
        Message("tool", "Sunny"),
    ]
    assert (request.user_text, request.tool_results, request.step) == ("hello", ["Sunny"], 1)
    assert request.text == "Be brief.\nhello\nLooking.\nweather({})\nSunny"
    assert request.images == [Image("image/png", PICTURE)]


@streamed_or_not
def test_anthropic_messages(model, anthropic_sdk, stream):
    script = model.on("hello", FULL_REPLY)
    source = {"type": "base64", "media_type": "image/png", "data": PICTURE_BASE64}
    call = {"type": "tool_use", "id": "1", "name": "weather", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "Sunny"}
    question = [{"type": "text", "text": "hello"}, {"type": "image", "source": source}]
    body = {
        "model": "m",
        "max_tokens": 99,
        "system": "Be brief.",
        "tools": [{"name": "weather", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": question},
            {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, call]},
            {"role": "user", "content": [result]},
        ],
    }
    if stream:
        with anthropic_sdk.messages.stream(**body) as events:
            message = events.get_final_message()
    else:
        message = anthropic_sdk.messages.create(**body)

    thought, text, first, second = message.content
    assert (thought.thinking, text.text) == ("Let me see.", ANSWER)
    assert thought.signature
    assert (first.name, first.input, second.input) == ("weather", ARGUMENTS, {})
    assert first.id != second.id
    assert message.stop_reason == "tool_use"
    assert message.usage.to_dict() == {
        "input_tokens": 11,
        "output_tokens": 7,
        "cache_read_input_tokens": 13,
        "cache_creation_input_tokens": 17,
    }
    (request,) = script.requests
    assert (request.key, request.model) == ("made-up", "m")
    assert_reads_as_the_weather_conversation(request, "anthropic-messages")


@streamed_or_not
def test_openai_responses(model, gpt, stream):
    script = model.on("hello", FULL_REPLY)
    picture = {"type": "input_image", "image_url": PICTURE_URL}
    body = {
        "model": "m",
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "hello"}, picture]},
            {"type": "reasoning", "id": "0", "summary": []},
            {"role": "assistant", "content": "Looking."},
            {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": "Sunny"},
        ],
    }
    if stream:
        with gpt.responses.stream(**body) as events:
            seen = list(events)
            response = events.get_final_response()
        assert [event.sequence_number for event in seen] == list(range(len(seen)))
        assert deltas_of(seen, "reasoning_summary_text") == ["Let me ", "see."]
        assert "".join(deltas_of(seen, "output_text")) == ANSWER
        assert "".join(deltas_of(seen, "function_call_arguments")) == json.dumps(ARGUMENTS) + "{}"
    else:
        response = gpt.responses.create(**body)

    thought, _, first, second = response.output
    assert (thought.summary[0].text, response.output_text) == ("Let me see.", ANSWER)
    assert (first.name, json.loads(first.arguments)) == ("weather", ARGUMENTS)
    assert first.call_id != second.call_id
    assert response.usage.to_dict() == {
        "input_tokens": 41,
        "input_tokens_details": {"cached_tokens": 13, "cache_write_tokens": 17},
        "output_tokens": 7,
        "output_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": 48,
    }
    assert script.requests[0].key == "made-up"
    assert_reads_as_the_weather_conversation(script.requests[0], "openai-responses")


def deltas_of(events, name):
    return [event.delta for event in events if event.type == f"response.{name}.delta"]


def test_a_freeform_tool_is_called_with_free_text_and_in_its_namespace(model, gpt):
    model.on("hello", ToolCall("exec", "text(1)"))
    tools = [{"type": "namespace", "name": "code", "tools": [{"type": "custom", "name": "exec"}]}]
    offer = {"type": "additional_tools", "tools": tools}
    events = list(gpt.responses.create(model="m", input=[offer, *HELLO], stream=True))
    (call,) = events[-1].response.output
    assert (call.type, call.namespace, call.input) == ("custom_tool_call", "code", "text(1)")
    assert "".join(deltas_of(events, "custom_tool_call_input")) == "text(1)"


@streamed_or_not
def test_openai_completions(model, gpt, stream):
    script = model.on("hello", FULL_REPLY)
    picture = {"type": "image_url", "image_url": {"url": PICTURE_URL}}
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    body = {
        "model": "m",
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "hello"}, picture]},
            {"role": "assistant", "content": "Looking.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "Sunny"},
        ],
    }
    if stream:
        from openai.lib.streaming.chat import ChatCompletionStreamState

        state = ChatCompletionStreamState()
        for chunk in gpt.chat.completions.create(**body, stream=True):
            state.handle_chunk(chunk)
        completion = state.get_final_completion()
    else:
        completion = gpt.chat.completions.create(**body)

    (choice,) = completion.choices
    first, second = choice.message.tool_calls
    assert (choice.message.reasoning_content, choice.message.content) == ("Let me see.", ANSWER)
    assert (first.function.name, json.loads(first.function.arguments)) == ("weather", ARGUMENTS)
    assert first.id != second.id
    assert choice.finish_reason == "tool_calls"
    assert completion.usage.to_dict() == {
        "prompt_tokens": 41,
        "prompt_tokens_details": {"cached_tokens": 13, "cache_write_tokens": 17},
        "completion_tokens": 7,
        "completion_tokens_details": {"reasoning_tokens": 3},
        "total_tokens": 48,
    }
    assert_reads_as_the_weather_conversation(script.requests[0], "openai-completions")


def test_bedrock_invoke(model, bedrock):
    script = model.on("hello", FULL_REPLY)
    call = {"modelId": BEDROCK_MODEL, "body": json.dumps(MESSAGES_BODY)}

    frames = bedrock.invoke_model_with_response_stream(**call)["body"]
    events = [json.loads(frame["chunk"]["bytes"]) for frame in frames]
    whole = json.load(bedrock.invoke_model(**call)["body"])

    assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")
    assert "".join(event.get("delta", {}).get("text", "") for event in events) == ANSWER
    assert whole["content"][1]["text"] == ANSWER
    assert {(r.api, r.model) for r in script.requests} == {("bedrock", BEDROCK_MODEL)}


def test_bedrock_converse(model, bedrock):
    script = model.on("hello", FULL_REPLY)
    picture = {"image": {"format": "png", "source": {"bytes": PICTURE}}}
    call = {"toolUse": {"toolUseId": "1", "name": "weather", "input": {}}}
    result = {"toolResult": {"toolUseId": "1", "content": [{"text": "Sunny"}]}}
    spec = {"name": "weather", "inputSchema": {"json": SCHEMA}}
    body = {
        "modelId": BEDROCK_MODEL,
        "system": [{"text": "Be brief."}],
        "toolConfig": {"tools": [{"toolSpec": spec}]},
        "messages": [
            {"role": "user", "content": [{"text": "hello"}, picture]},
            {"role": "assistant", "content": [{"text": "Looking."}, call]},
            {"role": "user", "content": [result, {"cachePoint": {"type": "default"}}]},
        ],
    }

    events = list(bedrock.converse_stream(**body)["stream"])
    whole = bedrock.converse(**body)

    deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
    arguments = [delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta]
    assert deltas[0] == {"reasoningContent": {"text": "Let me "}}
    assert "".join(delta.get("text", "") for delta in deltas) == ANSWER
    assert len(arguments) > 2
    assert "".join(arguments) == json.dumps(ARGUMENTS) + "{}"
    thought, text, first, _ = whole["output"]["message"]["content"]
    assert thought["reasoningContent"]["reasoningText"]["text"] == "Let me see."
    assert (text["text"], first["toolUse"]["input"]) == (ANSWER, ARGUMENTS)
    assert events[-2]["messageStop"]["stopReason"] == whole["stopReason"] == "tool_use"
    assert events[-1]["metadata"]["usage"] == whole["usage"]
    assert whole["usage"] == {
        "inputTokens": 11,
        "outputTokens": 7,
        "cacheReadInputTokens": 13,
        "cacheWriteInputTokens": 17,
        "totalTokens": 48,
    }
    assert_reads_as_the_weather_conversation(script.requests[0], "bedrock")


def test_each_api_reports_the_token_limit(model, anthropic_sdk, gpt, bedrock):
    model.on("hello", Reply("Once upon", finish="max_tokens"))

    assert anthropic_sdk.messages.create(model="m", **MESSAGES_BODY).stop_reason == "max_tokens"
    *_, last = gpt.responses.create(model="m", input="hello", stream=True)
    assert last.type == "response.incomplete"
    assert last.response.incomplete_details.reason == "max_output_tokens"
    completion = gpt.chat.completions.create(model="m", messages=HELLO)
    assert completion.choices[0].finish_reason == "length"
    assert bedrock.converse(modelId="m", **CONVERSE_BODY)["stopReason"] == "max_tokens"


def test_each_api_fails_in_its_own_form(model, anthropic_sdk, gpt, bedrock):
    import anthropic
    import openai

    script = model.on("hello", Fail(429, "Slow down", retry_after=7))

    with pytest.raises(anthropic.RateLimitError) as refused:
        anthropic_sdk.messages.create(model="m", **MESSAGES_BODY)
    assert refused.value.body["error"] == {"type": "rate_limit_error", "message": "Slow down"}
    assert refused.value.response.headers["retry-after"] == "7"
    with pytest.raises(openai.RateLimitError, match="Slow down") as refused:
        gpt.responses.create(model="m", input="hello")
    assert refused.value.code == "rate_limit_exceeded"
    with pytest.raises(bedrock.exceptions.ThrottlingException, match="Slow down"):
        bedrock.converse(modelId="m", **CONVERSE_BODY)
    assert script.billed == Tokens()


def test_a_failure_can_carry_a_code_of_its_own(model, gpt):
    import openai

    model.on("hello", Fail(400, "Too long", code="context_length_exceeded"))
    with pytest.raises(openai.BadRequestError) as refused:
        gpt.responses.create(model="m", input="hello")
    assert refused.value.code == "context_length_exceeded"


def test_each_api_fails_inside_a_stream(model, anthropic_sdk, gpt, bedrock):
    import anthropic
    import openai

    script = model.on("hello", Reply("So far", Fail(500, "Melted")))

    events = anthropic_sdk.messages.create(model="m", **MESSAGES_BODY, stream=True)
    with pytest.raises(anthropic.APIStatusError, match="Melted"):
        list(events)
    *_, delta, last = gpt.responses.create(model="m", input="hello", stream=True)
    assert (delta.delta, last.type) == ("So far", "response.failed")
    assert (last.response.error.code, last.response.error.message) == ("server_error", "Melted")
    chunks = gpt.chat.completions.create(model="m", messages=HELLO, stream=True)
    with pytest.raises(openai.APIError, match="Melted"):
        list(chunks)
    frames = bedrock.converse_stream(modelId="m", **CONVERSE_BODY)["stream"]
    with pytest.raises(
        botocore.exceptions.EventStreamError, match=r"internalServerException.*Melted"
    ):
        list(frames)
    with pytest.raises(anthropic.InternalServerError, match="Melted"):
        anthropic_sdk.messages.create(model="m", **MESSAGES_BODY)
    assert script.billed == Tokens()


def test_counting_tokens_uses_no_reply(model, anthropic_sdk):
    script = model.on("hello", "Hi")
    assert anthropic_sdk.messages.count_tokens(model="m", messages=HELLO).input_tokens > 0
    assert (len(model.requests), script.requests) == (1, [])
