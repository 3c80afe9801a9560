"""Puts dsh's tool calls in the terms that all engines share."""

import json

from omniloop import v1
from omniloop.kit.native import Json, searched_in
from omniloop.kit.reports import ToolCallDone

# This gives each tool's kind, and the argument that says what it acts on.
_TOOLS = {
    "bash": (v1.TOOL_KIND_SHELL, "command"),
    "read": (v1.TOOL_KIND_READ, "file_path"),
    "read_image": (v1.TOOL_KIND_READ, "file_path"),
    "write": (v1.TOOL_KIND_EDIT, "file_path"),
    "edit": (v1.TOOL_KIND_EDIT, "file_path"),
    "glob": (v1.TOOL_KIND_SEARCH, "pattern"),
    "grep": (v1.TOOL_KIND_SEARCH, "pattern"),
    "skill": (v1.TOOL_KIND_OTHER, "name"),
    "web_fetch": (v1.TOOL_KIND_OTHER, "url"),
}
_ANY_OTHER = (v1.TOOL_KIND_OTHER, "description")


def finished_call(key: object, block: Json) -> ToolCallDone:
    """Returns the report for a `tool-call` block."""
    name = block["name"]
    try:
        arguments = json.loads(block["arguments"])
    except (ValueError, RecursionError):
        arguments = None
    kind, _ = _TOOLS.get(name, _ANY_OTHER)
    title, paths = title_of(name, arguments), searched_in(kind, arguments)
    return ToolCallDone(key, block["id"], name, block["arguments"], kind, title, paths=paths)


def title_of(name: str, arguments: object) -> str:
    """Says what a call acts on. A model wrote the arguments, so they may have any shape."""
    _, argument = _TOOLS.get(name, _ANY_OTHER)
    title = arguments.get(argument) if isinstance(arguments, dict) else None
    return title if isinstance(title, str) else ""
