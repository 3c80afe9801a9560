"""The providers' own SDKs call the relay, and what it sends on is held to their own types."""

import base64
import json

import pytest

from omniloop import v1
from omniloop.kit.relay.formats.neutral import SEAL_MARK
from omniloop.models import describe_model
from omniloop.testing import Reasoning, Reply, Tokens, ToolCall
from omniloop.testing.wire.base import SIGNATURE
from omniloop.vocabulary import Api
from tests.driver_harness import PNG
from tests.official_types import check_request
from tests.relay_harness import (
    CHAT,
    GOOD_CHAT,
    MESSAGES,
    RESPONSES,
    USAGE_CHUNK,
    answering,
    chunk,
    sse,
)

# The SDKs take seconds to import.
pytestmark = pytest.mark.xdist_group("sdks")

PICTURE = base64.b64encode(PNG).decode()
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
LONG_NAME = "mcp__a_server_with_a_long_name__and.a_tool_with_a_longer_name_than_openai_takes"
MODELS = {
    MESSAGES: "claude-opus-5-5",
    RESPONSES: "gpt-5.5",
    CHAT: "gpt-5.5",
    Api.BEDROCK: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    Api.GOOGLE: "gemini-3.5-flash",
}
BILL = Tokens(input=11, output=7, cache_read=5)


def agent_on(new_agent, model, api, speaks):
    description = describe_model(MODELS[api])
    return new_agent(model.base_url(api), api, speaks, description, effort="high")


def offered(request, number, arguments):
    return ToolCall(request.tools[number], arguments)


def check_sent(api, script):
    for request in script.requests:
        check_request(api, request.body)
        assert SEAL_MARK not in json.dumps(request.body)
    last = script.requests[-1]
    assert (last.system, last.tool_results[0].strip()) == ("Be brief.", "first")
    assert [image.data for image in last.images] == [PNG, PNG]
    assert (SIGNATURE in json.dumps(last.body)) == (api != CHAT)


@pytest.mark.parametrize("api", [api for api in Api if api != MESSAGES])
@pytest.mark.parametrize("is_streamed", [True, False])
async def test_anthropics_sdk_works_on_every_other_api(new_agent, model, phrase, api, is_streamed):
    import anthropic

    def first(request):
        calls = offered(request, 0, {"path": "é"}), offered(request, 1, {})
        return Reply(Reasoning("Hmm."), "Looking.", *calls, usage=BILL)

    script = model.on(phrase, first, "Done.")
    route = agent_on(new_agent, model, api, MESSAGES).route
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PICTURE},
    }
    history = [{"role": "user", "content": [image, {"type": "text", "text": phrase}]}]
    tools = [{"name": name, "input_schema": SCHEMA} for name in ("read", LONG_NAME)]
    fields = {"model": MODELS[api], "max_tokens": 9000, "system": "Be brief.", "tools": tools}
    fields["tools"].append({"type": "web_search_20250305", "name": "web_search"})

    async with anthropic.AsyncAnthropic(base_url=route.base_url, api_key=route.api_key) as client:

        async def send():
            call = {**fields, "messages": history, "thinking": {"type": "adaptive"}}
            if not is_streamed:
                return await client.messages.create(**call)
            async with client.messages.stream(**call) as stream:
                return await stream.get_final_message()

        reply = await send()
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [
            {"type": "tool_result", "tool_use_id": calls[0].id, "content": "first"},
            {"type": "tool_result", "tool_use_id": calls[1].id, "content": [image]},
        ]
        history += [{"role": "assistant", "content": reply.content}]
        history += [{"role": "user", "content": results}]
        assert (await send()).content[0].text == "Done."

    assert (reply.content[0].thinking, reply.content[1].text) == ("Hmm.", "Looking.")
    assert [(call.name, call.input) for call in calls] == [("read", {"path": "é"}), (LONG_NAME, {})]
    usage = reply.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens) == (11, 7, 5)
    assert [len(name) <= 64 for name in script.requests[0].tools] == [True, True]
    check_sent(api, script)


@pytest.mark.parametrize("api", [api for api in Api if api != RESPONSES])
async def test_openais_sdk_works_on_every_other_api_with_custom_tools(
    new_agent, model, phrase, api
):
    import openai

    def first(request):
        calls = offered(request, 0, {"input": "*** Patch\n"}), offered(request, 1, {"path": "é"})
        return Reply(Reasoning("Hmm."), "Looking.", *calls, usage=BILL)

    script = model.on(phrase, first, "Done.")
    route = agent_on(new_agent, model, api, RESPONSES).route
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"}
    history = [{"role": "user", "content": [image, {"type": "input_text", "text": phrase}]}]
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    read = {"type": "function", "name": "read", "parameters": SCHEMA}
    tools = [
        {"type": "custom", "name": "apply_patch", "format": grammar},
        {"type": "namespace", "name": "files", "description": "", "tools": [read]},
    ]

    async with openai.AsyncOpenAI(base_url=route.base_url, api_key=route.api_key) as client:

        async def send():
            fields = {"model": MODELS[api], "instructions": "Be brief.", "tools": tools}
            async with client.responses.stream(**fields, input=history) as stream:
                return await stream.get_final_response()

        reply = await send()
        patch, call = (item for item in reply.output if item.type.endswith("_call"))
        history += [item.model_dump(exclude_none=True) for item in reply.output]
        history += [
            {"type": "custom_tool_call_output", "call_id": patch.call_id, "output": "first"},
            {"type": "function_call_output", "call_id": call.call_id, "output": [image]},
        ]
        assert (await send()).output_text == "Done."

    assert (reply.output[0].summary[0].text, reply.output_text) == ("Hmm.", "Looking.")
    assert (patch.type, patch.name, patch.input) == (
        "custom_tool_call",
        "apply_patch",
        "*** Patch\n",
    )
    assert (call.namespace, call.name, json.loads(call.arguments)) == (
        "files",
        "read",
        {"path": "é"},
    )
    assert (reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens) == (16, 5)
    assert "start: PATCH" in json.dumps(script.requests[0].body)
    check_sent(api, script)


CODEX_CALL = {
    "model": "m",
    "instructions": "Be brief.",
    "stream": True,
    "input": [
        {"role": "user", "content": "One"},
        {"type": "reasoning", "summary": [], "encrypted_content": "OpenAI's own"},
        {"role": "assistant", "content": "Yes"},
        {"role": "developer", "content": "A later instruction"},
        {"role": "user", "content": "Two"},
    ],
}


async def sent_for(new_agent, api, name, provider="", effort="", call=CODEX_CALL):
    async with answering(GOOD_CHAT) as server:
        await new_agent(server.url, api, RESPONSES, describe_model(name, provider), effort).call(
            call
        )
    return server.seen[0].body


@pytest.mark.parametrize(
    ("api", "name", "mark", "count"),
    [
        (MESSAGES, "claude-sonnet-4-5", "cache_control", 3),
        (CHAT, "anthropic/claude-sonnet-4.6", "cache_control", 3),
        (Api.BEDROCK, MODELS[Api.BEDROCK], "cachePoint", 3),
        (CHAT, "deepseek-v4-pro", "cache_control", 0),
    ],
)
async def test_input_is_marked_for_a_cache_that_needs_marks(new_agent, api, name, mark, count):
    sent = json.dumps(await sent_for(new_agent, api, name))
    assert sent.count(mark) == count
    assert "OpenAI's own" not in sent


@pytest.mark.parametrize(
    ("api", "name", "provider", "expected"),
    [
        (
            MESSAGES,
            "claude-opus-9",
            "",
            {"thinking": {"type": "adaptive", "display": "summarized"}},
        ),
        (MESSAGES, "claude-opus-9", "", {"output_config": {"effort": "high"}}),
        (
            MESSAGES,
            "claude-sonnet-4-5",
            "",
            {"thinking": {"type": "enabled", "budget_tokens": 16384}},
        ),
        (CHAT, "deepseek-v4-pro", "deepseek", {"reasoning_effort": "high"}),
        (CHAT, "deepseek/deepseek-v4-pro", "openrouter", {"reasoning": {"effort": "high"}}),
        (
            *(Api.GOOGLE, "gemini-3.5-flash", ""),
            {
                "generationConfig": {
                    "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"}
                }
            },
        ),
    ],
)
async def test_an_effort_is_asked_for_as_the_model_takes_it(
    new_agent, api, name, provider, expected
):
    assert (await sent_for(new_agent, api, name, provider, "high")).items() >= expected.items()


async def test_openrouter_gets_its_signed_reasoning_back_whole_and_its_cost_is_believed(new_agent):
    piece = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    usage = {**USAGE_CHUNK, "usage": {**USAGE_CHUNK["usage"], "cost": 0.25}}
    reply = sse(
        *(
            chunk(reasoning=text, reasoning_details=[{**piece, "text": text}])
            for text in ("H", "m")
        ),
        chunk(reasoning_details=[{**piece, "signature": "signed"}]),
        *(chunk(content="Hi"), chunk("stop"), usage, "[DONE]"),
    )
    call = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
    async with answering(reply) as server:
        agent = new_agent(server.url, CHAT, MESSAGES, v1.ModelDescription(prices=[{"input": 1}]))
        call["messages"].append(json.loads((await agent.call(call))[1]))
        assert agent.caller.take_cost() == 0.25
        await agent.call(call)

    details = server.seen[1].body["messages"][1]["reasoning_details"]
    assert details == [{**piece, "text": "Hm", "signature": "signed"}]


AFTER_A_TOOL = {
    **CODEX_CALL,
    "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}],
    "input": [
        {"role": "user", "content": "One"},
        {"role": "assistant", "content": "Looking."},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Found"},
        {"role": "user", "content": "A steer"},
    ],
}


async def test_each_provider_gets_a_tools_history_in_the_form_that_it_takes(new_agent):
    async def sent(api, name):
        body = await sent_for(new_agent, api, name, call=AFTER_A_TOOL)
        check_request(api, body)
        return body

    llama, nova = [
        (await sent(Api.BEDROCK, name))["messages"]
        for name in ("meta.llama3-3-70b-instruct-v1:0", "us.amazon.nova-pro-v1:0")
    ]
    assert [[*block] for message in llama[1:] for block in message["content"]] == [
        ["toolUse"],
        ["toolResult"],
    ]
    assert "A steer" in json.dumps(llama)
    assert ["cachePoint" in message["content"][-1] for message in nova] == [True, False, False]
    gemini = [await sent(Api.GOOGLE, name) for name in ("gemini-3.5-flash", "gemini-2.5-flash")]
    assert [json.dumps(body).count('"id": "c"') for body in gemini] == [2, 0]
    assert (await sent(CHAT, "kimi-k3"))["messages"][2]["reasoning_content"] == ""


async def test_a_history_never_ends_with_the_model_and_the_default_effort_is_one_it_takes(
    new_agent,
):
    broken_off = {**CODEX_CALL, "input": CODEX_CALL["input"][:3]}
    body = await sent_for(new_agent, MESSAGES, "claude-opus-5-5", call=broken_off)
    assert body["messages"][-1]["role"] == "user"
    assert (await sent_for(new_agent, CHAT, "gpt-5-pro"))["reasoning_effort"] == "high"


async def test_a_responses_call_need_not_be_streamed(new_agent):
    async with answering(GOOD_CHAT) as server:
        _, body = await new_agent(server.url, CHAT, RESPONSES).call({**CODEX_CALL, "stream": False})
    assert json.loads(body)["output"][0]["content"][0]["text"] == "Hi"
