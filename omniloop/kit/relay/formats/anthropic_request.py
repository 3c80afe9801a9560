"""Reads and writes the requests of Anthropic's Messages API."""

import json
from collections.abc import Iterator

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats import names
from omniloop.kit.relay.formats.neutral import (
    Part,
    Picture,
    Reasoning,
    Request,
    Seal,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    left_out,
)
from omniloop.vocabulary import Api

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 31_999}
"""Older models take a number of tokens in place of an effort."""

_LEAST_BUDGET = 1024
_ANY_MODELS_OUTPUT = 8192
_LONG_OUTPUT = 32_000
# Claude Code begins its system prompt with this. It changes, and so would defeat any cache.
_BILLING_LINE = "x-anthropic-billing-header:"


def read(body: Json) -> Request:
    """Reads an engine's request. Tools that only Anthropic's servers can run are left out."""
    request = Request(body["model"], max_tokens=body.get("max_tokens", 0))
    request.wants_reasoning = body.get("thinking", {}).get("type", "disabled") != "disabled"
    choice = body.get("tool_choice", {})
    if choice.get("type") == "none":
        request.tool_choice = "none"
    elif choice.get("type") in ("any", "tool"):
        request.tool_choice = "required"
    for tool in body.get("tools", ()):
        if "input_schema" in tool and choice.get("name", tool["name"]) == tool["name"]:
            name = names.tool_name(tool["name"])
            request.native_tools[name] = tool
            request.tools.append(Tool(name, tool.get("description", ""), tool["input_schema"]))
    for block in _blocks(body.get("system")):
        if not block["text"].startswith(_BILLING_LINE):
            request.add_instructions(block["text"])
    for message in body["messages"]:
        for block in _blocks(message["content"]):
            if part := _read_block(block):
                request.add("assistant" if message["role"] == "assistant" else "user", part)
    return request


def write(request: Request, model: v1.ModelDescription) -> Json:
    """Writes the request for a provider."""
    messages: list[Json] = [
        {"role": message.role, "content": content}
        for message in request.messages
        if (content := [block for part in message.parts for block in _write_part(part)])
    ]
    body: Json = {"model": request.model, "messages": messages, "stream": True}
    body["max_tokens"] = output_limit(request, model)
    if request.system:
        body["system"] = [{"type": "text", "text": text} for text in request.system]
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
        choice = "any" if request.tool_choice == "required" else request.tool_choice
        body["tool_choice"] = {"type": choice}
    if model.cache_marks:
        # The mark of the call before finds that call's entry, however much has been added since.
        marked = [message["content"] for message in messages if message["role"] == "user"][-2:]
        for blocks in filter(None, (body.get("system"), *marked)):
            blocks[-1] |= CACHE_MARK
    return body | thinking(request, model)


def output_limit(request: Request, model: v1.ModelDescription) -> int:
    """Chooses `max_tokens`, which this API cannot do without."""
    return request.max_tokens or min(model.max_output_tokens or _ANY_MODELS_OUTPUT, _LONG_OUTPUT)


def thinking(request: Request, model: v1.ModelDescription) -> Json:
    """Returns the fields that make a Claude model reason, and show its reasoning."""
    if not request.wants_reasoning or request.tool_choice == "required":
        return {}
    if model.adaptive_thinking:
        effort = {"output_config": {"effort": request.effort}} if request.effort else {}
        return {"thinking": {"type": "adaptive", "display": "summarized"}, **effort}
    room = output_limit(request, model) - _LEAST_BUDGET
    budget = min(THINKING_BUDGETS[request.effort or "medium"], room)
    enabled = {"thinking": {"type": "enabled", "budget_tokens": budget}}
    return enabled if budget >= _LEAST_BUDGET else {}


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _read_block(block: Json) -> Part | None:
    match block["type"]:
        case "thinking":
            return Reasoning(block["thinking"], Seal.unpack(block.get("signature")))
        case "tool_use":
            arguments = json.dumps(block["input"], ensure_ascii=False)
            return ToolCall(block["id"], names.tool_name(block["name"]), arguments)
        case "tool_result":
            parts = [_read_content(each) for each in _blocks(block.get("content"))]
            return ToolResult(block["tool_use_id"], parts, bool(block.get("is_error")))
        case "redacted_thinking":
            return None
    return _read_content(block)


def _read_content(block: Json) -> Text | Picture:
    match block:
        case {"type": "text", "text": str(text)} | {"source": {"type": "text", "data": str(text)}}:
            return Text(text)
        case {"type": "image", "source": {"type": "base64"} as source}:
            return Picture(source["media_type"], source["data"])
    return left_out(f"a block of the type {block['type']}")


def _write_part(part: Part) -> Iterator[Json]:
    match part:
        case Text(text) if text.strip():
            yield {"type": "text", "text": text}
        case Picture(media_type, data):
            source = {"type": "base64", "media_type": media_type, "data": data}
            yield {"type": "image", "source": source}
        case Reasoning(_, Seal(Api.ANTHROPIC_MESSAGES, {"redacted": data})):
            yield {"type": "redacted_thinking", "data": data}
        case Reasoning(text, Seal(Api.ANTHROPIC_MESSAGES, signature)):
            yield {"type": "thinking", "thinking": text, "signature": signature}
        case ToolCall():
            call_id = names.call_id(part.id)
            yield {"type": "tool_use", "id": call_id, "name": part.name, "input": part.input}
        case ToolResult():
            yield {
                "type": "tool_result",
                "tool_use_id": names.call_id(part.call_id),
                "content": [block for each in part.parts for block in _write_part(each)],
                "is_error": part.is_error,
            }
