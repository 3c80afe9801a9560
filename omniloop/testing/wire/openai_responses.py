"""Reads and writes OpenAI's Responses API."""

import json
from collections.abc import Iterator

from omniloop.testing.answer import Answer, Block
from omniloop.testing.reply import Fail, Tokens
from omniloop.testing.request import Conversation, Json, Message, Role, Tool
from omniloop.testing.wire.base import SIGNATURE, content_parts, server_sent_event, text_of
from omniloop.testing.wire.openai_base import (
    CREATED,
    ROLES,
    OpenAIWire,
    error_object,
    inline_images,
)

# For each type of output item: the prefix of its ids, and the name of its delta events.
_ITEM_TYPES = {
    "message": ("msg", "output_text"),
    "reasoning": ("rs", "reasoning_summary_text"),
    "function_call": ("fc", "function_call_arguments"),
    "custom_tool_call": ("ctc", "custom_tool_call_input"),
    "tool_search_call": ("tsc", ""),
}
_PART_EVENTS = {"text": "content_part", "reasoning": "reasoning_summary_part"}


class OpenAIResponses(OpenAIWire):
    api = "openai-responses"
    paths = ("responses",)

    def read(self, body: Json) -> Conversation:
        items = body["input"]
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        messages = [Message("system", body["instructions"])] if body.get("instructions") else []
        tools = list(_tools(body.get("tools") or []))
        for item in items:
            tools += _tools(item.get("tools") or [])
            if message := _message(item):
                _append(messages, message)
        return Conversation(messages, tools, body.get("max_output_tokens"))

    def error_event(self, answer: Answer, fail: Fail) -> bytes:
        response = {**_empty_response(answer), "status": "failed", "error": error_object(fail)}
        return _event(answer, "failed", {"response": response})

    def whole(self, answer: Answer) -> Json:
        truncated = answer.stop == "max_tokens"
        return {
            **_empty_response(answer),
            "status": "incomplete" if truncated else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if truncated else None,
            "output": [_item(answer, block, done=True) for block in answer.blocks],
            "usage": _usage(answer.usage),
        }

    def start(self, answer: Answer) -> bytes:
        return _event(answer, "created", {"response": _empty_response(answer)})

    def open_block(self, answer: Answer, block: Block) -> bytes:
        return _item_event(answer, block, done=False) + _part_event(answer, block, done=False)

    def delta(self, answer: Answer, block: Block, text: str) -> bytes:
        _, name = _ITEM_TYPES[_item_type(answer, block)]
        fields = {**_position(answer, block), "delta": text}
        return _event(answer, f"{name}.delta", fields) if name else b""

    def close_block(self, answer: Answer, block: Block) -> bytes:
        _, name = _ITEM_TYPES[_item_type(answer, block)]
        if not name:
            return _item_event(answer, block, done=True)
        field = name.rpartition("_")[2]  # text, arguments or input
        return (
            _event(answer, f"{name}.done", {**_position(answer, block), field: block.text})
            + _part_event(answer, block, done=True)
            + _item_event(answer, block, done=True)
        )

    def end(self, answer: Answer) -> bytes:
        response = self.whole(answer)
        return _event(answer, response["status"], {"response": response})


def _tools(offered: list[Json], namespace: str | None = None) -> Iterator[Tool]:
    for tool in offered:
        if tool["type"] == "namespace":
            yield from _tools(tool["tools"], tool["name"])
        else:
            yield Tool(tool.get("name") or tool["type"], tool.get("parameters"), namespace)


def _message(item: Json) -> Message | None:
    match item.get("type", "message"):
        case "message":
            return _content_message(ROLES[item["role"]], item["content"])
        case "function_call_output" | "custom_tool_call_output":
            return _content_message("tool", item["output"])
        case "function_call" | "custom_tool_call":
            arguments = item.get("arguments") or item.get("input", "")
            return Message("assistant", tool_calls=(f"{item['name']}({arguments})",))
        case "tool_search_call":
            return Message("assistant", tool_calls=(f"tool_search({item['arguments']})",))
        case "tool_search_output":
            return Message("tool", " ".join(tool.name for tool in _tools(item["tools"])))
    return None


def _content_message(role: Role, content: str | list[Json]) -> Message:
    parts = content_parts(content)
    return Message(role, text_of(parts), inline_images(p.get("image_url") or "" for p in parts))


def _append(messages: list[Message], message: Message) -> None:
    """Joins the items of one model response into one message again."""
    if messages and messages[-1].role == message.role == "assistant":
        earlier = messages.pop()
        text = "\n".join(filter(None, [earlier.text, message.text]))
        message = Message("assistant", text, tool_calls=earlier.tool_calls + message.tool_calls)
    messages.append(message)


def _event(answer: Answer, name: str, fields: Json) -> bytes:
    numbered = {**fields, "sequence_number": next(answer.event_numbers)}
    return server_sent_event(f"response.{name}", numbered)


def _item_event(answer: Answer, block: Block, *, done: bool) -> bytes:
    fields = {"output_index": block.index, "item": _item(answer, block, done=done)}
    return _event(answer, "output_item.done" if done else "output_item.added", fields)


def _part_event(answer: Answer, block: Block, *, done: bool) -> bytes:
    if block.kind == "tool_call":
        return b""
    fields = {**_position(answer, block), "part": _part(block, block.text if done else "")}
    return _event(answer, f"{_PART_EVENTS[block.kind]}.{'done' if done else 'added'}", fields)


def _position(answer: Answer, block: Block) -> Json:
    position: Json = {"item_id": _item_id(answer, block), "output_index": block.index}
    if block.kind == "text":
        position.update(content_index=0, logprobs=[])
    elif block.kind == "reasoning":
        position.update(summary_index=0)
    return position


def _item_type(answer: Answer, block: Block) -> str:
    if block.kind != "tool_call":
        return "message" if block.kind == "text" else "reasoning"
    if block.tool == "tool_search":
        return "tool_search_call"
    tool = answer.request.tool(block.tool)
    return "custom_tool_call" if tool and tool.schema is None else "function_call"


def _item_id(answer: Answer, block: Block) -> str:
    prefix, _ = _ITEM_TYPES[_item_type(answer, block)]
    return f"{prefix}_{block.id}"


def _item(answer: Answer, block: Block, *, done: bool) -> Json:
    kind = _item_type(answer, block)
    status = "completed" if done else "in_progress"
    item: Json = {"type": kind, "id": _item_id(answer, block), "status": status}
    text = block.text if done else ""
    if block.kind == "text":
        return {**item, "role": "assistant", "content": [_part(block, text)] if done else []}
    if block.kind == "reasoning":
        if done and "reasoning.encrypted_content" in (answer.request.body.get("include") or ()):
            item["encrypted_content"] = SIGNATURE
        return {**item, "summary": [_part(block, text)] if done else []}
    if kind == "tool_search_call":
        arguments = json.loads(text or "{}")
        return {
            **item,
            "call_id": f"call_{block.id}",
            "execution": "client",
            "arguments": arguments,
        }
    if (tool := answer.request.tool(block.tool)) and tool.namespace:
        item["namespace"] = tool.namespace
    field = "arguments" if kind == "function_call" else "input"
    return {**item, "call_id": f"call_{block.id}", "name": block.tool, field: text}


def _part(block: Block, text: str) -> Json:
    if block.kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}


def _empty_response(answer: Answer) -> Json:
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": CREATED,
        "model": answer.request.model,
        "status": "in_progress",
        "output": [],
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.prompt,
        "input_tokens_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.prompt + tokens.output,
    }
