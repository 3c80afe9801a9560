"""Reads and writes Bedrock's InvokeModel API, which puts Anthropic's events in AWS frames."""

import json
from base64 import b64encode

from omniloop.testing.request import Json
from omniloop.testing.wire.anthropic_messages import AnthropicMessages
from omniloop.testing.wire.bedrock_base import BedrockWire, event_frame


class BedrockInvoke(BedrockWire, AnthropicMessages):
    paths = ("model/{model:.+}/invoke", "model/{model:.+}/invoke-with-response-stream")

    def event(self, name: str, fields: Json) -> bytes:
        event = json.dumps({"type": name, **fields}).encode()
        return event_frame("chunk", {"bytes": b64encode(event).decode()})
