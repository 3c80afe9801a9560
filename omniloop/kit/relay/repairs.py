"""Changes a request whose history a provider would refuse every time. It is pure.

An agent sends its whole history with each call. So without these, one image or one stale signature
would fail every later turn of a session. Each repair takes a request in any engine's API.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.neutral import SEAL_MARK, as_object, left_out

_CONTAINERS = ("messages", "input", "content", "output", "toolResult", "tool_calls", "function")
_TEXT_FIELDS = ("text", "content", "output")
_TEXT_TYPES = {"image": "text", "image_url": "text", "input_image": "input_text"}
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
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


def _remove_images(request: Json) -> None:
    for part in list(_nodes(request)):
        kind = part.get("type")
        if kind in _TEXT_TYPES or "image" in part:  # The second is Bedrock's form.
            part.clear()
            part.update({"type": _TEXT_TYPES[kind]} if kind else {})
            part["text"] = left_out("an image").text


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
    texts = [
        (node, name)
        for node in _nodes(request)
        for name in _TEXT_FIELDS
        if isinstance(node.get(name), str)
    ]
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

_BY_WORDS = (
    (
        re.compile(r"image|vision|multi.?modal", re.IGNORECASE),
        Repair(_remove_images, "The provider refused an image, so the model was shown none."),
    ),
    (
        re.compile(
            r"signature|encrypted.content|thinking.{0,3}block|\brs_|reasoning.{0,3}item",
            re.IGNORECASE,
        ),
        Repair(
            _remove_reasoning, "The provider refused the earlier reasoning, so it was left out."
        ),
    ),
    (
        re.compile(r"arguments|json|expecting|unterminated", re.IGNORECASE),
        Repair(_wrap_bad_arguments, "The provider refused an earlier tool call, so it was mended."),
    ),
)


def repairs_for(error: ProviderError) -> Iterator[Repair]:
    """Yields the repairs that might answer an error. llama.cpp gives these the status 500."""
    if error.code in (Code.INVALID_REQUEST, Code.SERVER):
        yield from (repair for pattern, repair in _BY_WORDS if pattern.search(error.words))
