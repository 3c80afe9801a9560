"""Writes the requests of Google's Gemini API, which Vertex AI also speaks."""

from collections.abc import Iterator

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats import names
from omniloop.kit.relay.formats.anthropic_request import THINKING_BUDGETS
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
from omniloop.vocabulary import Api

# Gemini demands a signature on each step's first call. Google documents this one for calls that
# another model made.
_UNSIGNED = "skip_thought_signature_validator"
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_MOST_THINKING_TOKENS = 24_576


def write(request: Request, model: v1.ModelDescription) -> Json:
    """Writes the request for a provider. The model's name goes in the URL."""
    tool_of_call: dict[str, str] = {}
    contents: list[Json] = []
    for message in request.messages:
        if message.role == "assistant":
            tool_of_call |= {p.id: p.name for p in message.parts if isinstance(p, ToolCall)}
            contents.append({"role": "model", "parts": list(_reply_parts(message.parts))})
        else:
            contents += _user_contents(message.parts, tool_of_call)
    if _is_early(request, model):
        for part in (part for content in contents for part in content["parts"]):
            (part.get("functionCall") or part.get("functionResponse") or {}).pop("id", None)
    body: Json = {"contents": [content for content in contents if content["parts"]]}
    if request.system:
        body["systemInstruction"] = {"parts": [{"text": "\n\n".join(request.system)}]}
    if request.tools:
        # Unlike `parameters`, this field takes any JSON Schema.
        functions = [
            {
                "name": tool.name,
                "description": tool.description,
                "parametersJsonSchema": tool.schema,
            }
            for tool in request.tools
        ]
        body["tools"] = [{"functionDeclarations": functions}]
        body["toolConfig"] = {"functionCallingConfig": {"mode": _MODES[request.tool_choice]}}
    config: Json = {"maxOutputTokens": request.max_tokens} if request.max_tokens else {}
    if request.wants_reasoning:
        config["thinkingConfig"] = {"includeThoughts": True, **_effort(request, model)}
    return {**body, "generationConfig": config}


def _is_early(request: Request, model: v1.ModelDescription) -> bool:
    """Models before Gemini 3 take no thinking level, and no id for a call."""
    return "gemini-2" in (model.catalogue_id or request.model)


def _effort(request: Request, model: v1.ModelDescription) -> Json:
    if not request.effort:
        return {}
    if _is_early(request, model):
        return {"thinkingBudget": min(THINKING_BUDGETS[request.effort], _MOST_THINKING_TOKENS)}
    return {
        "thinkingLevel": request.effort.upper() if request.effort in ("low", "medium") else "HIGH"
    }


def _reply_parts(parts: list[Part]) -> Iterator[Json]:
    """A seal stands before the call that its signature came with."""
    signature, is_first_call = "", True
    for part in parts:
        match part:
            case Reasoning(_, Seal(Api.GOOGLE, str(given))):
                signature = given
            case Text(text):
                yield {"text": text}
            case ToolCall():
                signature = signature or (_UNSIGNED if is_first_call else "")
                signed = {"thoughtSignature": signature} if signature else {}
                call = {"id": names.call_id(part.id), "name": part.name, "args": part.input}
                yield {"functionCall": call, **signed}
                signature, is_first_call = "", False


def _user_contents(parts: list[Part], tool_of_call: dict[str, str]) -> Iterator[Json]:
    """Results go by themselves and in the order of their calls, by which early models pair them."""
    order = {call_id: position for position, call_id in enumerate(tool_of_call)}
    results = [part for part in parts if isinstance(part, ToolResult)]
    results.sort(key=lambda result: order.get(result.call_id, 0))
    responses = (
        {
            "id": names.call_id(result.call_id),
            "name": tool_of_call.get(result.call_id, "unknown"),
            "response": {"error" if result.is_error else "output": result.text},
        }
        for result in results
    )
    yield {"role": "user", "parts": [{"functionResponse": response} for response in responses]}
    said = [*(picture for result in results for picture in result.pictures), *parts]
    yield {"role": "user", "parts": [_said(p) for p in said if isinstance(p, Text | Picture)]}
    tool_of_call.clear()


def _said(part: Text | Picture) -> Json:
    if isinstance(part, Text):
        return {"text": part.text}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
