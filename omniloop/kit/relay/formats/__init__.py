"""The wire formats of model providers. Everything in this folder is pure.

For each API, one module has its requests and one its replies. The relay can call a provider in any
of them. It translates from two only, because every engine speaks Messages or Responses.
"""

from collections.abc import Callable
from dataclasses import dataclass

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats import (
    anthropic_request,
    completions_request,
    converse_request,
    google_request,
    responses_request,
)
from omniloop.kit.relay.formats.anthropic_reply import AnthropicReader, AnthropicWriter
from omniloop.kit.relay.formats.completions_reply import CompletionsReader
from omniloop.kit.relay.formats.converse_reply import ConverseReader
from omniloop.kit.relay.formats.framing import AwsEventStream, Framing, ServerSentEvents
from omniloop.kit.relay.formats.google_reply import GoogleReader
from omniloop.kit.relay.formats.neutral import Request
from omniloop.kit.relay.formats.reader import ReplyReader
from omniloop.kit.relay.formats.responses_reply import ResponsesReader, ResponsesWriter
from omniloop.kit.relay.formats.writer import ReplyWriter
from omniloop.vocabulary import Api


@dataclass(frozen=True)
class ProviderFormat:
    """How to call a provider in one API, and read its reply."""

    path: str
    """This follows the base URL. It may have "{model}" in it."""
    write_request: Callable[[Request, v1.ModelDescription], Json]
    reader: type[ReplyReader]
    framing: type[Framing] = ServerSentEvents


@dataclass(frozen=True)
class EngineFormat:
    """How to read an engine's call in one API, and answer it."""

    read_request: Callable[[Json], Request]
    writer: type[ReplyWriter]


PROVIDER_FORMATS: dict[str, ProviderFormat] = {
    Api.ANTHROPIC_MESSAGES: ProviderFormat(
        "/v1/messages", anthropic_request.write, AnthropicReader
    ),
    Api.OPENAI_RESPONSES: ProviderFormat("/responses", responses_request.write, ResponsesReader),
    Api.OPENAI_COMPLETIONS: ProviderFormat(
        "/chat/completions", completions_request.write, CompletionsReader
    ),
    Api.BEDROCK: ProviderFormat(
        "/model/{model}/converse-stream", converse_request.write, ConverseReader, AwsEventStream
    ),
    Api.GOOGLE: ProviderFormat(
        "/models/{model}:streamGenerateContent?alt=sse", google_request.write, GoogleReader
    ),
}

ENGINE_FORMATS: dict[str, EngineFormat] = {
    Api.ANTHROPIC_MESSAGES: EngineFormat(anthropic_request.read, AnthropicWriter),
    Api.OPENAI_RESPONSES: EngineFormat(responses_request.read, ResponsesWriter),
}
