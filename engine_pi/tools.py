"""Pi's tools in omniloop's terms."""

import base64

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.reports import Diff, Image

# Each tool's kind, and the argument that says what it acts on.
_TOOLS = {
    "bash": (v1.TOOL_KIND_SHELL, "command"),
    "read": (v1.TOOL_KIND_READ, "path"),
    "edit": (v1.TOOL_KIND_EDIT, "path"),
    "write": (v1.TOOL_KIND_EDIT, "path"),
    "ls": (v1.TOOL_KIND_SEARCH, "path"),
    "grep": (v1.TOOL_KIND_SEARCH, "pattern"),
    "find": (v1.TOOL_KIND_SEARCH, "pattern"),
}


def describe(name: str, arguments: object) -> tuple[v1.ToolKind.ValueType, str]:
    """A call's kind and title."""
    kind, subject = _TOOLS.get(name, (v1.TOOL_KIND_OTHER, None))
    title = arguments.get(subject) if isinstance(arguments, dict) else None
    return kind, title if isinstance(title, str) else ""


def content_of(result: Json, path: str) -> list[str | Image | Diff]:
    """A result's blocks, and the change to `path` if it tells of one."""
    content: list[str | Image | Diff] = [
        Image(block["mimeType"], base64.b64decode(block["data"]))
        if block["type"] == "image"
        else block["text"]
        for block in result["content"]
    ]
    details = result.get("details")
    if isinstance(details, dict) and isinstance(patch := details.get("patch"), str):
        content.append(Diff(path, patch))
    return content


def appended(before: str, now: str) -> str:
    """What is new in a snapshot of a command's output. Of long output, a snapshot is the end."""
    if now.startswith(before):
        return now[len(before) :]
    start = before.find(now[:200])
    overlap = before[start:] if start >= 0 else ""
    return now.removeprefix(overlap)
