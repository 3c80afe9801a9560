"""Reads and writes the requests of OpenAI's Responses API."""

import json
from collections.abc import Iterator
from itertools import pairwise

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats import names
from omniloop.kit.relay.formats.neutral import (
    Message,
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
    picture_at,
)
from omniloop.vocabulary import Api

OPENAIS_OWN = ("openai", "azure")

# A custom tool takes free text. Other APIs have only functions, so the text becomes an argument.
_FREE_TEXT = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
}
_DEFAULT_NAMESPACE = "functions"
_LEAST_OUTPUT = 16


def read(body: Json) -> Request:
    """Reads an engine's request. Tools that only OpenAI's servers can run are left out."""
    request = Request(body["model"], max_tokens=body.get("max_output_tokens") or 0)
    request.wants_reasoning = True
    if body.get("tool_choice") in ("none", "required"):
        request.tool_choice = body["tool_choice"]
    request.add_instructions(body.get("instructions") or "")
    _add_tools(request, body.get("tools") or [])
    for item in body["input"]:
        _read_item(request, item)
    return request


def write(request: Request, model: v1.ModelDescription) -> Json:
    """Writes the request for a provider, which is asked to store nothing."""
    items = [item for message in request.messages for item in _write_message(message)]
    if model.provider in OPENAIS_OWN:
        _add_phases(items)
    body: Json = {"model": request.model, "input": items, "stream": True, "store": False}
    if request.system:
        body["instructions"] = "\n\n".join(request.system)
    if request.tools:
        body["tool_choice"] = request.tool_choice
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.schema,
                "strict": False,
            }
            for tool in request.tools
        ]
    if request.max_tokens:
        body["max_output_tokens"] = max(request.max_tokens, _LEAST_OUTPUT)
    if request.wants_reasoning:
        body["reasoning"] = {"effort": request.effort or "medium", "summary": "auto"}
        body["include"] = ["reasoning.encrypted_content"]
    if request.cache_key:
        body["prompt_cache_key"] = request.cache_key
    return body


def _add_phases(items: list[Json]) -> None:
    """OpenAI's models do worse if they cannot tell a remark between tools from an answer."""
    for item, following in pairwise(items):
        if item.get("role") == "assistant":
            item["phase"] = "final_answer" if following.get("role") == "user" else "commentary"


def _flat_name(tool: Json) -> str:
    namespace, name = tool.get("namespace"), tool.get("name") or "tool_search"
    is_plain = namespace in (None, _DEFAULT_NAMESPACE)
    return names.tool_name(name if is_plain else f"{namespace}__{name}")


def _add_tools(request: Request, tools: list[Json], namespace: str | None = None) -> None:
    for given in tools:
        tool = {**given, "namespace": namespace}
        if tool["type"] == "namespace":
            _add_tools(request, tool["tools"], tool["name"])
        elif tool["type"] == "custom" or "parameters" in tool:
            name, description = _flat_name(tool), tool.get("description") or ""
            if grammar := tool.get("format", {}).get("definition"):
                description += f"\n\nPut the text in `input`. It follows this grammar:\n{grammar}"
            if name not in request.native_tools:
                request.native_tools[name] = tool
                request.tools.append(Tool(name, description, tool.get("parameters") or _FREE_TEXT))


def _read_item(request: Request, item: Json) -> None:
    _add_tools(request, item.get("tools") or [])
    match item.get("type", "message"):
        case "message" | "agent_message":
            for part in _read_content(item["content"]):
                if item.get("role") in ("system", "developer") and isinstance(part, Text):
                    request.add_instructions(part.text)
                else:
                    request.add("assistant" if item.get("role") == "assistant" else "user", part)
        case "reasoning":
            text = "".join(part["text"] for part in item.get("summary") or ())
            request.add("assistant", Reasoning(text, Seal.unpack(item.get("encrypted_content"))))
        case "function_call" | "custom_tool_call" | "tool_search_call":
            arguments = item["arguments"] if "arguments" in item else {"input": item["input"]}
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments, ensure_ascii=False)
            request.add("assistant", ToolCall(item["call_id"], _flat_name(item), arguments))
        case "function_call_output" | "custom_tool_call_output":
            request.add("user", ToolResult(item["call_id"], _read_content(item["output"])))
        case "tool_search_output":
            found = Request(request.model)
            _add_tools(found, item["tools"])
            words = f"You can now call: {', '.join(found.native_tools) or 'nothing more'}."
            request.add("user", ToolResult(item["call_id"], [Text(words)]))


def _read_content(content: str | list[Json]) -> list[Text | Picture]:
    return [Text(content)] if isinstance(content, str) else [_read_part(part) for part in content]


def _read_part(part: Json) -> Text | Picture:
    match part:
        case {"text": str(text)} | {"refusal": str(text)}:
            return Text(text)
        case {"image_url": str(url)}:
            return picture_at(url)
    return left_out(f"a part of the type {part['type']}")


def _write_message(message: Message) -> Iterator[Json]:
    if message.role == "assistant":
        yield from _write_reply(message.parts)
        return
    for result in message.parts:
        if isinstance(result, ToolResult):
            output = [_write_input(p) for p in result.parts] if result.pictures else result.text
            call_id = names.short_call_id(result.call_id)
            yield {"type": "function_call_output", "call_id": call_id, "output": output}
    if content := [_write_input(p) for p in message.parts if isinstance(p, Text | Picture)]:
        yield {"type": "message", "role": "user", "content": content}


def _write_reply(parts: list[Part]) -> Iterator[Json]:
    for part in parts:
        match part:
            case Text(text):
                yield {"type": "message", "role": "assistant", "content": text}
            # OpenAI refuses reasoning that nothing follows.
            case Reasoning(text, Seal(Api.OPENAI_RESPONSES, dict(state))) if part is not parts[-1]:
                summary = [{"type": "summary_text", "text": text}] if text else []
                yield {"type": "reasoning", "summary": summary, **state}
            case ToolCall(call_id, name, arguments):
                yield {
                    "type": "function_call",
                    "call_id": names.short_call_id(call_id),
                    "name": name,
                    "arguments": arguments,
                }


def _write_input(part: Text | Picture) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}
