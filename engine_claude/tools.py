"""Translates Claude Code's tool calls and results into kinds, titles, content and diffs."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator

from omniloop import v1
from omniloop.kit.native import Json, diff_of, searched_in
from omniloop.kit.reports import Diff, Image, ToolCallDone, ToolResult

EDITORS = ("Edit", "Write", "NotebookEdit")

# Each tool's kind, and the argument that makes its title.
_TOOLS = {
    "Bash": (v1.TOOL_KIND_SHELL, "command"),
    "Read": (v1.TOOL_KIND_READ, "file_path"),
    "Edit": (v1.TOOL_KIND_EDIT, "file_path"),
    "Write": (v1.TOOL_KIND_EDIT, "file_path"),
    "NotebookEdit": (v1.TOOL_KIND_EDIT, "notebook_path"),
    "Glob": (v1.TOOL_KIND_SEARCH, "pattern"),
    "Grep": (v1.TOOL_KIND_SEARCH, "pattern"),
    "Skill": (v1.TOOL_KIND_OTHER, "skill"),
    "WebFetch": (v1.TOOL_KIND_OTHER, "url"),
    "WebSearch": (v1.TOOL_KIND_OTHER, "query"),
    "SandboxNetworkAccess": (v1.TOOL_KIND_OTHER, "host"),
}
_TAGGED = re.compile(r"\A<tool_use_error>(.*)</tool_use_error>", re.DOTALL)
_ANY_OTHER = (v1.TOOL_KIND_OTHER, "description")


def title(name: str, arguments: object) -> str:
    """Returns what a call acts on. The arguments are the model's, so they may be anything."""
    _, key = _TOOLS.get(name, _ANY_OTHER)
    value = arguments.get(key) if isinstance(arguments, dict) else None
    return value if isinstance(value, str) else ""


def call(key: int, block: Json) -> ToolCallDone:
    """Translates a finished `tool_use` block."""
    name, arguments = block["name"], block["input"]
    kind, _ = _TOOLS.get(name, _ANY_OTHER)
    text = json.dumps(arguments, ensure_ascii=False)
    paths = searched_in(kind, arguments)
    return ToolCallDone(key, block["id"], name, text, kind, title(name, arguments), paths=paths)


def result(block: Json, details: object) -> ToolResult:
    """Translates a `tool_result` block. `details` is the structured form that comes beside it."""
    content = block.get("content") or []
    parts = [content] if isinstance(content, str) else [_part(part) for part in content]
    if block.get("is_error"):
        parts = [_TAGGED.sub(r"\1", it) if isinstance(it, str) else it for it in parts]
    diffs = _diffs(details) if isinstance(details, dict) else ()
    return ToolResult(block["tool_use_id"], [*parts, *diffs], bool(block.get("is_error")))


def _part(part: Json) -> str | Image:
    match part:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return Image(media_type, b64decode(data))
    return f"[{part['type']}]"


def _diffs(details: Json) -> Iterator[Diff]:
    match details:
        case {"type": "create", "filePath": str(path), "content": str(content)}:
            yield diff_of(path, None, content)
        case {"filePath": str(path), "originalFile": "", "newString": str(content)}:
            yield diff_of(path, "", content)
        case {"notebook_path": str(path), "original_file": str(old), "updated_file": str(new)}:
            yield diff_of(path, old, new)
        case {"filePath": str(path), "structuredPatch": [_, *_] as hunks}:
            old_lines, new_lines = (text.split("\n") for text in _before_and_after(details))
            lines = [f"--- {path}", f"+++ {path}"]
            for hunk in hunks:
                lines.append("@@ -{oldStart},{oldLines} +{newStart},{newLines} @@".format(**hunk))
                lines += _with_tabs(hunk, old_lines, new_lines)
            yield Diff(path, "\n".join(lines) + "\n")


def _before_and_after(details: Json) -> tuple[str, str]:
    before = details.get("originalFile") or ""
    if "content" in details:
        return before, details["content"]
    old, new = details["oldString"], details["newString"]
    if not new and not old.endswith("\n") and old + "\n" in before:
        old += "\n"  # a deletion takes the line's end with it
    return before, before.replace(old, new, -1 if details["replaceAll"] else 1)


def _with_tabs(hunk: Json, old_lines: list[str], new_lines: list[str]) -> Iterator[str]:
    """Claude Code's patch is for display, and has spaces where the file is indented by tabs."""
    old = iter(old_lines[hunk["oldStart"] - 1 : hunk["oldStart"] + hunk["oldLines"]])
    new = iter(new_lines[hunk["newStart"] - 1 : hunk["newStart"] + hunk["newLines"]])
    for line in hunk["lines"]:
        mark, shown = line[0], line[1:]
        before = next(old, shown) if mark in " -" else shown
        after = next(new, shown) if mark in " +" else shown
        real = after if mark == "+" else before
        yield mark + (real if real.lstrip() == shown.lstrip() else shown)
