"""The answers that the relay gives an agent by itself."""

from aiohttp import web

from omniloop.failures import Code
from omniloop.kit.relay.errors import ProviderError
from omniloop.kit.relay.formats.framing import ServerSentEvents
from omniloop.kit.relay.formats.neutral import Request
from omniloop.kit.relay.formats.reader import estimated_tokens
from omniloop.kit.relay.formats.responses_reply import ResponsesWriter
from omniloop.kit.relay.outgoing import Target
from omniloop.kit.relay.streams import TranslatedStream
from omniloop.vocabulary import Api

STREAM_HEADERS = {"content-type": "text/event-stream"}

# Between them, these are the words by which each agent knows that it should compact.
_OVERFLOW = "prompt is too long: Input is too long for requested model (context_length_exceeded)"
_BAD_REQUEST = web.HTTPBadRequest.status_code


def final_error(error: ProviderError, target: Target) -> web.Response:
    """Tells an agent that its call has failed, in a form that it does not retry.

    The kit puts the true code and words in the log, so these only steer the agent.
    """
    words = error.words
    headers = {"x-amzn-errortype": "ValidationException", "x-should-retry": "false"}
    if error.code is Code.CONTEXT_WINDOW_EXCEEDED:
        words = error.words if "prompt is too long" in error.words else _OVERFLOW
        if target.engine_api == Api.OPENAI_RESPONSES:  # Codex knows it only inside a stream.
            event = ResponsesWriter(Request("")).failed("context_length_exceeded", words)
            return web.Response(body=ServerSentEvents().encode(event), headers=STREAM_HEADERS)
    elif (error.code, error.status) == (
        Code.INVALID_REQUEST,
        _BAD_REQUEST,
    ) and not target.is_translated:
        # An agent may know from the provider's very words what to do differently.
        return web.json_response(text=error.body, status=_BAD_REQUEST, headers=headers)
    details = {"type": "invalid_request_error", "message": words}
    body = {"type": "error", "error": details, "message": words}
    return web.json_response(body, status=_BAD_REQUEST, headers=headers)


def whole_reply(stream: TranslatedStream) -> web.Response:
    """Answers a translated call that was not to be streamed."""
    reader, writer = stream.reader, stream.writer
    assert reader.bill
    return web.json_response(writer.whole(reader.stop or "finished", reader.bill.tokens))


def token_count(body: bytes) -> web.Response:
    """Answers Anthropic's `count_tokens` with a guess, for a provider that has no such call."""
    return web.json_response({"input_tokens": estimated_tokens(body)})


def hang_up(http: web.BaseRequest) -> web.StreamResponse:
    """Closes the connection, which every agent takes for a fault of the network."""
    if http.transport:
        http.transport.close()
    return web.StreamResponse()
