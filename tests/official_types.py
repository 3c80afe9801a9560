"""Checks a request against the types in its provider's official SDK. An unknown field fails."""

from collections.abc import Iterator
from functools import cache

from omniloop.vocabulary import Api


def check_request(api, body):
    if api == Api.BEDROCK:
        _check_converse(body)
    elif api == Api.GOOGLE:
        _check_gemini(body)
    else:
        parsed = _whole(_adapter(api).validate_python(body))
        dropped = list(_dropped(body, parsed))
        assert not dropped, dropped


@cache
def _adapter(api):
    from pydantic import TypeAdapter

    if api == Api.ANTHROPIC_MESSAGES:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif api == Api.OPENAI_RESPONSES:
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as Params,
        )
    else:
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as Params,
        )
    return TypeAdapter(Params)


def _whole(value):
    """Pydantic checks an `Iterable` field only as it is read."""
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    return [_whole(each) for each in value] if isinstance(value, list | Iterator) else value


def _dropped(sent, parsed, path=""):
    """Yields the places that the SDK's type has no field for."""
    if isinstance(sent, dict | list):
        for key in sent if isinstance(sent, dict) else range(len(sent)):
            if isinstance(sent, dict) and key not in parsed:
                # Only a server that has sent this field itself gets it back.
                yield from [] if key == "reasoning_content" else [f"{path}/{key}"]
            else:
                yield from _dropped(sent[key], parsed[key], f"{path}/{key}")


@cache
def _converse_shape():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    return service.operation_model("ConverseStream").input_shape


def _check_converse(body):
    from botocore.validate import validate_parameters

    validate_parameters({**body, "modelId": "in-the-url"}, _converse_shape())


def _check_gemini(body):
    from google.genai import types

    kinds = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    for name, value in body.items():
        for each in value if isinstance(value, list) else [value]:
            kinds[name].model_validate(each)
