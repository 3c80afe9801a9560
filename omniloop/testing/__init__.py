"""These helpers test a host or an engine without a key or a network. See docs/testing.md."""

from omniloop.testing.model import ScriptedModel
from omniloop.testing.portable_tools import CallTool, EditFile, ReadFile, Shell, WriteFile
from omniloop.testing.reply import (
    DEFAULT_USAGE,
    Cut,
    Fail,
    Gate,
    Reasoning,
    Reply,
    Text,
    Tokens,
    ToolCall,
)
from omniloop.testing.request import Image, Message, Request, Tool
from omniloop.testing.script import DEFAULT_ANSWER, Script
from omniloop.testing.system import LocalSystem

__all__ = [
    "DEFAULT_ANSWER",
    "DEFAULT_USAGE",
    "CallTool",
    "Cut",
    "EditFile",
    "Fail",
    "Gate",
    "Image",
    "LocalSystem",
    "Message",
    "ReadFile",
    "Reasoning",
    "Reply",
    "Request",
    "Script",
    "ScriptedModel",
    "Shell",
    "Text",
    "Tokens",
    "Tool",
    "ToolCall",
    "WriteFile",
]
