"""Writes the requests of OpenAI's Chat Completions API, which most other servers also speak."""

from collections.abc import Iterator

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats import names
from omniloop.kit.relay.formats.anthropic_request import CACHE_MARK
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
from omniloop.kit.relay.formats.responses_request import OPENAIS_OWN
from omniloop.vocabulary import Api

_WANTING_REASONING = ("deepseek", "moonshot")  # They refuse an earlier reply without the field.


def write(request: Request, model: v1.ModelDescription) -> Json:
    """Writes the request for a provider, with as few optional fields as will do."""
    messages: list[Json] = []
    if request.system:
        messages.append({"role": "system", "content": "\n\n".join(request.system)})
    for message in request.messages:
        if message.role == "user":
            messages += _user_messages(message.parts)
        elif reply := _reply(message.parts, model):
            messages.append(reply)
    if model.cache_marks:
        _mark_for_cache(messages)
    body: Json = {"model": request.model, "messages": messages, "stream": True}
    body["stream_options"] = {"include_usage": True}
    if request.tools:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in request.tools
        )
        body["tools"] = [{"type": "function", "function": function} for function in functions]
        if request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
    if request.max_tokens:
        name = "max_completion_tokens" if model.provider in OPENAIS_OWN else "max_tokens"
        body[name] = request.max_tokens
    if request.wants_reasoning and model.provider == "openrouter":
        body["reasoning"] = {"effort": request.effort or "medium"}
    elif request.wants_reasoning and request.effort:
        body["reasoning_effort"] = request.effort
    return body


def _user_messages(parts: list[Part]) -> Iterator[Json]:
    """A tool's message cannot hold an image, so its images follow in the user's."""
    said: list[Text | Picture] = []
    for part in parts:
        if isinstance(part, ToolResult):
            call_id = names.short_call_id(part.call_id)
            yield {"role": "tool", "tool_call_id": call_id, "content": part.text or "(no text)"}
            if part.pictures:
                said += [Text(f"The tool call {call_id} gave this image:"), *part.pictures]
        elif isinstance(part, Text | Picture):
            said.append(part)
    texts = [part.text for part in said if isinstance(part, Text)]
    if len(texts) < len(said):
        yield {"role": "user", "content": [_content(part) for part in said]}
    elif texts:  # Some servers take only a string.
        yield {"role": "user", "content": "\n\n".join(texts)}


def _content(part: Text | Picture) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": part.url}}


def _reply(parts: list[Part], model: v1.ModelDescription) -> Json | None:
    message: Json = {"role": "assistant", "content": ""}
    for_next_call: Json = {}
    for part in parts:
        match part:
            case Text(text):
                message["content"] += text
            case Reasoning(text, Seal(Api.OPENAI_COMPLETIONS, dict(state))):
                if details := state.get("details"):
                    message.setdefault("reasoning_details", []).extend(details)
                elif text and state.get("field") == "reasoning_content":
                    message["reasoning_content"] = message.get("reasoning_content", "") + text
                if extra := state.get("extra_content"):
                    for_next_call = {"extra_content": extra}
            case ToolCall(call_id, name, arguments):
                function = {"name": name, "arguments": arguments or "{}"}
                call = {"id": names.short_call_id(call_id), "type": "function", **for_next_call}
                message.setdefault("tool_calls", []).append({**call, "function": function})
                for_next_call = {}
    if any(maker in f"{model.provider} {model.catalogue_id}" for maker in _WANTING_REASONING):
        message.setdefault("reasoning_content", "")
    return message if message["content"] or "tool_calls" in message else None


def _mark_for_cache(messages: list[Json]) -> None:
    """Marks the system prompt, the last message, and where the call before ended."""
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    ends = {0, len(messages) - 1, *(index - 1 for index in replies[-1:] if index)}
    for message in (messages[index] for index in ends if messages[index]["content"]):
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        message["content"][-1] |= CACHE_MARK
