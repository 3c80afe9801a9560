"""Puts the calls and results of Pi's tools in omniloop's terms."""

import base64

from omniloop import v1
from omniloop.kit.native import Json, searched_in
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
    """Returns a call's kind and title."""
    kind, subject = _TOOLS.get(name, (v1.TOOL_KIND_OTHER, None))
    title = arguments.get(subject) if isinstance(arguments, dict) else None
    return kind, title if isinstance(title, str) else ""


def paths_of(kind: v1.ToolKind.ValueType, title: str, arguments: object) -> list[str] | None:
    """Returns `ToolCallDone.paths`. Pi drops an "@" from the start of a path."""
    if title.startswith("@") and kind in (v1.TOOL_KIND_READ, v1.TOOL_KIND_EDIT):
        return [title[1:]]
    return searched_in(kind, arguments)


def content_of(result: Json, path: str) -> list[str | Image | Diff]:
    """Returns a result's blocks, and the diff of `path` if the result has one."""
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


def text_of(blocks: list[Json]) -> str:
    """Joins the text among these blocks."""
    return "".join(block["text"] for block in blocks if block["type"] == "text")


class LiveOutput:
    """Finds what is new in each snapshot of a command's output. It may skip, but never repeats."""

    def __init__(self) -> None:
        self._line_number = 0
        self._line_so_far = ""

    def advance(self, snapshot: Json) -> str:
        """Returns the new text. A long output's snapshot has its last lines and a count of all."""
        lines = text_of(snapshot["content"]).split("\n")
        details = snapshot.get("details")
        cut = details.get("truncation") if isinstance(details, dict) else None
        first = cut["totalLines"] - cut["outputLines"] if cut else 0
        place, seen = self._line_number - first, self._line_so_far
        if place >= len(lines):
            return ""
        self._line_number, self._line_so_far = first + len(lines) - 1, lines[-1]
        if place < 0:
            return "\n".join(["", *lines])
        rest = lines[place][len(seen) :] if lines[place].startswith(seen) else ""
        return "\n".join([rest, *lines[place + 1 :]])
