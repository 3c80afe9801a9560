"""Each file here implements one of the APIs that the scripted model speaks."""

from omniloop.testing.wire.anthropic_messages import AnthropicMessages
from omniloop.testing.wire.base import Wire
from omniloop.testing.wire.bedrock_converse import BedrockConverse
from omniloop.testing.wire.bedrock_invoke import BedrockInvoke
from omniloop.testing.wire.google import Google
from omniloop.testing.wire.openai_completions import OpenAICompletions
from omniloop.testing.wire.openai_responses import OpenAIResponses

WIRES: tuple[Wire, ...] = (
    AnthropicMessages(),
    OpenAIResponses(),
    OpenAICompletions(),
    BedrockInvoke(),
    BedrockConverse(),
    Google(),
)
