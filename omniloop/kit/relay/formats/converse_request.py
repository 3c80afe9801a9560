"""Writes the requests of Amazon Bedrock's Converse API."""

from collections.abc import Iterator

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats import anthropic_request, names
from omniloop.kit.relay.formats.neutral import (
    Part,
    Picture,
    Reasoning,
    Request,
    Seal,
    Text,
    ToolCall,
    ToolResult,
)
from omniloop.models import is_claude
from omniloop.vocabulary import Api

_CACHE_POINT = {"cachePoint": {"type": "default"}}


def write(request: Request, model: v1.ModelDescription) -> Json:
    """Writes the request for a provider. The model's name goes in the URL."""
    name = model.catalogue_id or request.model
    messages: list[Json] = []
    for message in request.messages:
        parts = message.parts if request.tools else map(_as_text, message.parts)
        content = [block for part in parts for block in _write_part(part)]
        if messages and messages[-1]["role"] == message.role:
            messages[-1]["content"] += content
        elif content:
            messages.append({"role": message.role, "content": content})
    if not (is_claude(name) or "nova" in name):
        for written in messages:
            written["content"] = _only_tools(written["content"])
    body: Json = {"messages": messages}
    if request.system:
        body["system"] = [{"text": text} for text in request.system]
    if request.tools:
        specs = (
            {
                "name": tool.name,
                "description": tool.description or tool.name,
                "inputSchema": {"json": tool.schema},
            }
            for tool in request.tools
        )
        body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
        if request.tool_choice == "required":
            body["toolConfig"]["toolChoice"] = {"any": {}}
    if model.cache_marks:
        marked = [message["content"] for message in messages if message["role"] == "user"][-2:]
        for blocks in filter(None, (body.get("system"), *marked)):
            if is_claude(name) or "toolResult" not in blocks[0]:  # Nova refuses one after a result.
                blocks.append(_CACHE_POINT)
    if request.max_tokens or model.max_output_tokens:
        body["inferenceConfig"] = {"maxTokens": anthropic_request.output_limit(request, model)}
    if is_claude(name) and (thinking := anthropic_request.thinking(request, model)):
        body["additionalModelRequestFields"] = thinking
    return body


def _as_text(part: Part) -> Part:
    """Bedrock refuses earlier tool calls in a request that offers no tools, as a summary's does."""
    if isinstance(part, ToolCall):
        return Text(f"[Called {part.name} with {part.arguments}]")
    return Text(f"[The tool answered: {part.text}]") if isinstance(part, ToolResult) else part


def _only_tools(content: list[Json]) -> list[Json]:
    """Llama and others refuse a message that has both text and tool blocks."""
    tools = [block for block in content if "toolUse" in block or "toolResult" in block]
    if tools and "toolResult" in tools[-1]:
        tools[-1]["toolResult"]["content"] += content[len(tools) :]
    return tools or content


def _write_part(part: Part) -> Iterator[Json]:
    match part:
        case Text(text) if text.strip():
            yield {"text": text}
        case Picture(media_type, data):
            image_format = media_type.removeprefix("image/")
            yield {"image": {"format": image_format, "source": {"bytes": data}}}
        case Reasoning(_, Seal(Api.BEDROCK, {"redacted": data})):
            yield {"reasoningContent": {"redactedContent": data}}
        case Reasoning(text, Seal(Api.BEDROCK, str(signature))) if signature:
            yield {"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}
        case ToolCall():
            use = {"toolUseId": names.call_id(part.id), "name": part.name, "input": part.input}
            yield {"toolUse": use}
        case ToolResult():
            content = [block for each in part.parts for block in _write_part(each)]
            result: Json = {"toolUseId": names.call_id(part.call_id)}
            result["content"] = content or [{"text": "(no text)"}]
            yield {"toolResult": result | ({"status": "error"} if part.is_error else {})}
