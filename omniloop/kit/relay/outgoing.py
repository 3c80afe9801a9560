"""Turns an agent's call into the request for its provider. It is pure."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

from omniloop import v1
from omniloop.kit.relay.formats import ENGINE_FORMATS, PROVIDER_FORMATS
from omniloop.kit.relay.formats.anthropic_reply import AnthropicReader
from omniloop.kit.relay.formats.framing import AwsChunks
from omniloop.kit.relay.formats.neutral import Request, Text
from omniloop.kit.relay.streams import ReplyStream, TranslatedStream
from omniloop.kit.relay_hooks import SUBAGENT_HEADER
from omniloop.vocabulary import Api

_NOT_FORWARDED = {
    *("host", "connection", "keep-alive", "transfer-encoding", "upgrade", "expect"),
    *("content-length", "content-encoding", "accept-encoding", "location", SUBAGENT_HEADER),
    *("authorization", "x-api-key", "x-goog-api-key", "proxy-authorization", "proxy-connection"),
}
_MODEL_CALL = re.compile(
    r"/v1/messages|/responses|/chat/completions"
    r"|/model/.+/(converse(-stream)?|invoke(-with-response-stream)?)"
    r"|/models/.+:streamGenerateContent"
)
# An agent's own limit is for its own maker's models. Above this, an unknown model might refuse it.
_ANY_MODELS_LIMIT = 8192


@dataclass(frozen=True)
class Target:
    """Where one conversation's calls go."""

    route: v1.Route
    model: v1.ModelDescription
    engine_api: str
    """The agent makes its calls in this API."""
    effort: str = ""
    cache_key: str = ""
    is_plain: bool = False
    """The provider speaks the agent's API, but only its plain parts, as translation writes them."""

    @property
    def is_translated(self) -> bool:
        """Whether each call and each reply is written anew."""
        return self.engine_api != self.route.api or self.is_plain

    @property
    def is_claude_on_vertex(self) -> bool:
        """Vertex has Anthropic's API, but wants the model in the URL."""
        is_vertex = "/publishers/anthropic" in self.route.base_url
        return is_vertex and self.route.api == Api.ANTHROPIC_MESSAGES


@dataclass(frozen=True)
class Outgoing:
    """An HTTP request. `path` follows the route's base URL, and may have a query."""

    path: str
    headers: Mapping[str, str]
    body: bytes
    translated: Request | None = None

    def reply_stream(self, target: Target) -> ReplyStream:
        """Returns what reads a reply to this request."""
        provider = PROVIDER_FORMATS[target.route.api]
        if self.translated:
            writer = ENGINE_FORMATS[target.engine_api].writer(self.translated)
            return TranslatedStream(provider.framing(), provider.reader(self.body), writer)
        if self.path.endswith("/invoke-with-response-stream"):
            return ReplyStream(AwsChunks(), AnthropicReader(self.body))
        return ReplyStream(provider.framing(), provider.reader(self.body))


def is_model_call(path: str) -> bool:
    """Tells a call of the model from others, such as one that only counts tokens."""
    return bool(_MODEL_CALL.fullmatch(path.partition("?")[0]))


def forwarded(headers: Mapping[str, str]) -> dict[str, str]:
    """Returns the headers that pass the relay, in either direction."""
    lowered = ((name.lower(), value) for name, value in headers.items())
    return {name: value for name, value in lowered if name not in _NOT_FORWARDED}


def outgoing(target: Target, path: str, headers: Mapping[str, str], body: bytes) -> Outgoing:
    """Returns the request for a model call. If nothing needs changing, its body is the agent's."""
    if target.is_translated:
        request = ENGINE_FORMATS[target.engine_api].read_request(json.loads(body))
        return translated(target, request, headers.get("user-agent", "omniloop"))
    return _for_vertex(target, Outgoing(path, forwarded(headers), body))


def translated(target: Target, request: Request, user_agent: str) -> Outgoing:
    """Writes a request in the provider's API, within what the model takes."""
    limit = target.route.max_output_tokens or target.model.max_output_tokens
    if request.max_tokens > (limit or _ANY_MODELS_LIMIT):
        request.max_tokens = limit
    request.wants_reasoning &= bool(target.model.reasoning_efforts or target.effort)
    request.effort, request.cache_key = target.effort, target.cache_key
    if not request.effort and "medium" not in target.model.reasoning_efforts:
        request.effort = next(iter(target.model.reasoning_efforts), "")
    if request.messages and request.messages[-1].role == "assistant":
        request.add("user", Text("Continue."))  # Codex keeps the start of a reply that broke off.
    provider = PROVIDER_FORMATS[target.route.api]
    headers = {"content-type": "application/json", "user-agent": user_agent}
    if target.route.api == Api.ANTHROPIC_MESSAGES:
        headers["anthropic-version"] = "2023-06-01"
    path = provider.path.format(model=quote(request.model.removeprefix("models/"), safe=""))
    body = json.dumps(provider.write_request(request, target.model)).encode()
    return _for_vertex(target, Outgoing(path, headers, body, request))


def _for_vertex(target: Target, call: Outgoing) -> Outgoing:
    if not target.is_claude_on_vertex:
        return call
    body = json.loads(call.body) | {"anthropic_version": "vertex-2023-10-16"}
    verb = "streamRawPredict" if body.get("stream") else "rawPredict"
    path = f"/models/{quote(body.pop('model'), safe='@')}:{verb}"
    return Outgoing(path, call.headers, json.dumps(body).encode(), call.translated)
