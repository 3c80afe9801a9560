"""Changes a request whose history a provider would refuse every time. It is pure.

An agent sends its whole history with each call. So without these, one image or one stale signature
would fail every later turn of a session. Each repair takes a request in any engine's API.
"""

import json
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any

from omniloop.kit.native import Json
from omniloop.kit.relay.formats.neutral import SEAL_MARK, as_object, left_out

_CONTAINERS = ("messages", "input", "content", "output", "toolResult", "tool_calls", "function")
_TEXT_FIELDS = ("text", "content", "output")
_TEXT_TYPES = {"image": "text", "image_url": "text", "input_image": "input_text"}
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens"}
_LOW_OUTPUT_LIMIT = 8192
_LEAST_KEPT_CHARACTERS = 400
_CUT = "\n[Some text is left out here, to fit the model's context.]\n"


@dataclass(frozen=True)
class Repair:
    """One way to change a request."""

    change: Callable[[Json], None]
    notice: str = ""

    def applied_to(self, body: bytes) -> bytes:
        """Returns the changed request, or the very same bytes if there was nothing to change."""
        request = json.loads(body)
        self.change(request)
        return body if request == json.loads(body) else json.dumps(request).encode()


def _nodes(node: Any) -> Iterator[Json]:
    """Yields the messages and their parts, but nothing from within a tool's arguments."""
    if isinstance(node, list):
        for each in node:
            yield from _nodes(each)
    elif isinstance(node, dict):
        yield node
        for name in _CONTAINERS:
            if name != "input" or "model" in node:
                yield from _nodes(node.get(name))


def _images(request: Json) -> list[Json]:
    # The second is Bedrock's form.
    return [part for part in _nodes(request) if part.get("type") in _TEXT_TYPES or "image" in part]


def _digest(value: object) -> bytes:
    return sha256(json.dumps(value).encode()).digest()


def _image_digest(part: Json) -> bytes:
    return _digest([part.get(name) for name in ("source", "image_url", "image")])


def _remove_images(request: Json, only: Container[bytes] | None = None) -> None:
    for part in _images(request):
        if only is None or _image_digest(part) in only:
            kind = part.get("type")
            part.clear()
            part.update({"type": _TEXT_TYPES[kind]} if kind else {})
            part["text"] = left_out("an image").text


def image_digests(body: bytes) -> set[bytes]:
    """Returns what tells each of a request's images from any other."""
    return set(map(_image_digest, _images(json.loads(body))))


def without_images(digests: Container[bytes]) -> Repair:
    """Returns the repair that leaves out these images, and keeps any others."""
    notice = "The provider refused an image, so the model is not shown those sent so far."
    return Repair(partial(_remove_images, only=digests), notice)


def opening_of(body: bytes) -> bytes:
    """Returns what tells a conversation from its agent's side calls: its first message's words."""
    request = json.loads(body)
    first = (request.get("messages") or request.get("input") or [])[:1]
    return _digest([node[name] for node, name in _texts(first)])


def _texts(within: Any) -> list[tuple[Json, str]]:
    places = ((node, name) for node in _nodes(within) for name in _TEXT_FIELDS)
    return [(node, name) for node, name in places if isinstance(node.get(name), str)]


def _lower_output_limit(request: Json) -> None:
    for fields in (request, request.get("inferenceConfig", {})):
        for name in fields.keys() & _OUTPUT_LIMITS:
            fields[name] = min(fields[name], _LOW_OUTPUT_LIMIT)
    if "budget_tokens" in (thinking := request.get("thinking", {})):
        thinking["budget_tokens"] = min(thinking["budget_tokens"], _LOW_OUTPUT_LIMIT // 2)


def _remove_summary(request: Json) -> None:
    (request.get("reasoning") or {}).pop("summary", None)


def _turn_reasoning_off(request: Json) -> None:
    if "messages" in request:
        request["reasoning_effort"] = "none"


def _remove_reasoning(request: Json, only_sealed: bool = False) -> None:
    def stays(part: Json) -> bool:
        signature = part.get("signature") or part.get("encrypted_content") or ""
        is_reasoning = part.get("type") in _REASONING_TYPES or "reasoningContent" in part
        return not is_reasoning or (only_sealed and not signature.startswith(SEAL_MARK))

    name = "messages" if "messages" in request else "input"
    for message in request[name]:
        if isinstance(message.get("content"), list):
            message["content"] = list(filter(stays, message["content"]))
        if not only_sealed:
            message.pop("reasoning_details", None)
    kept = (message for message in request[name] if stays(message))
    request[name] = [message for message in kept if message.get("content") != []]


def _wrap_bad_arguments(request: Json) -> None:
    for call in _nodes(request):
        if isinstance(arguments := call.get("arguments"), str) and (
            "invalid_arguments" in (parsed := as_object(arguments)) or not arguments.strip()
        ):
            call["arguments"] = json.dumps(parsed, ensure_ascii=False)


def _halve_texts(request: Json) -> None:
    """Cuts the middle out of the longest texts, until they are half as long together."""
    texts = _texts(request)
    lengths = [len(node[name]) for node, name in texts]
    limit, goal = max(lengths, default=0), sum(lengths) // 2
    while limit > _LEAST_KEPT_CHARACTERS and sum(min(each, limit) for each in lengths) > goal:
        limit = max(limit * 3 // 4, _LEAST_KEPT_CHARACTERS)
    for node, name in texts:
        if len(node[name]) > limit + len(_CUT):
            node[name] = node[name][: limit // 2] + _CUT + node[name][-limit // 2 :]


TEXT_ONLY = Repair(
    _remove_images,
    "The model was not shown the images, as it is not known to take any. If it does, set "
    "`images = true` in the route's overrides.",
)
WITHOUT_SEALS = Repair(lambda request: _remove_reasoning(request, only_sealed=True))
"""This is for a session that has moved from a route with translation to one without."""
SHORTENED = Repair(
    _halve_texts,
    "The history was too long for the model even to summarise, so it was sent with the middle of "
    "its longest texts left out.",
)

LOWER_OUTPUT_LIMIT = Repair(_lower_output_limit)

ABOUT_IMAGES = re.compile(r"image|\bvision|multi.?modal", re.IGNORECASE)
ABOUT_OUTPUT_LIMIT = re.compile(r"max.?tokens|completion|output", re.IGNORECASE)
ABOUT_TOOL_KINDS = re.compile(
    r"(tool|variant).*\b(namespace|custom)\b|tool_search|additional_tools|tool.{0,3}type"
)

OF_HISTORY = {
    re.compile(
        r"signature|encrypted.content|thinking.{0,3}block|\brs_|reasoning.{0,3}item"
    ): Repair(_remove_reasoning, "The provider refused the earlier reasoning, so it was left out."),
    re.compile(r"arguments|json|expecting|unterminated", re.IGNORECASE): Repair(
        _wrap_bad_arguments, "The provider refused an earlier tool call, so it was mended."
    ),
}
"""By the words of the error that each answers. These take the agent's own request."""

OF_SETTINGS = {
    re.compile(r"reasoning.summar", re.IGNORECASE): Repair(
        _remove_summary, "The provider does not let this account see the model's reasoning."
    ),
    re.compile(r"tools with reasoning_effort", re.IGNORECASE): Repair(
        _turn_reasoning_off,
        "In this API the model cannot both reason and use tools, so its reasoning is off. To have "
        'both, set api = "openai-responses" in the route.',
    ),
}
"""These take the request that goes to the provider, and hold for all later ones too."""
