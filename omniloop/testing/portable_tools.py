"""Each action here becomes a call to the fitting tool of whichever engine is asking."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

from omniloop.errors import OmniloopError
from omniloop.testing.reply import PortableTool, ToolCall
from omniloop.testing.request import Json, Request
from omniloop.vocabulary import HOST_SERVER

_PURPOSE = "Scripted step"
_LONG_NAMES = {"bash": "run_shell_command", "read": "read_file", "write": "write_file"}
_CODEX_ESCALATION: Json = {"sandbox_permissions": "require_escalated", "justification": _PURPOSE}
_ESCALATION: Json = {
    "dangerouslyDisableSandbox": True,
    "sandbox_permissions": "danger-full-access",
    "justification": _PURPOSE,
}


@dataclass(frozen=True)
class Shell(PortableTool):
    """Runs a command. With `escalate`, the model asks to leave the sandbox if its tool can."""

    command: str
    escalate: bool = False

    def native_call(self, request: Request) -> ToolCall:
        if _is_codex(request):
            escalation = _CODEX_ESCALATION if self.escalate else {}
            return _codex_call(request, "exec_command", {"cmd": self.command, **escalation})
        escalation = _ESCALATION if self.escalate else {}
        arguments: Json = {"command": self.command, "description": _PURPOSE, **escalation}
        arguments["is_background"] = False
        return _call(request, "bash", arguments)


@dataclass(frozen=True)
class ReadFile(PortableTool):
    path: str | PathLike[str]

    def native_call(self, request: Request) -> ToolCall:
        if _is_codex(request):
            return Shell(shlex.join(["cat", "--", fspath(self.path)])).native_call(request)
        return _call(request, "read", _path_arguments(self.path))


@dataclass(frozen=True)
class WriteFile(PortableTool):
    """Writes a file. Codex writes whole lines, so on Codex the file ends in a newline."""

    path: str | PathLike[str]
    content: str

    def native_call(self, request: Request) -> ToolCall:
        if _is_codex(request):
            added = _marked("+", self.content)
            return _codex_patch(request, [f"*** Add File: {fspath(self.path)}", *added])
        return _call(request, "write", {**_path_arguments(self.path), "content": self.content})


@dataclass(frozen=True)
class EditFile(PortableTool):
    """Replaces `old` with `new`. Codex patches whole lines, so on Codex `old` must be whole."""

    path: str | PathLike[str]
    old: str
    new: str

    def native_call(self, request: Request) -> ToolCall:
        if _is_codex(request):
            hunk = ["@@", *_marked("-", self.old), *_marked("+", self.new)]
            return _codex_patch(request, [f"*** Update File: {fspath(self.path)}", *hunk])
        arguments = {
            **_path_arguments(self.path),
            "old_string": self.old,
            "new_string": self.new,
            "oldString": self.old,
            "newString": self.new,
            "edits": [{"oldText": self.old, "newText": self.new}],
        }
        return _call(request, "edit", arguments)


@dataclass(frozen=True)
class CallTool(PortableTool):
    """Calls one of the host's tools, or one of an MCP server's."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    server: str = HOST_SERVER

    def native_call(self, request: Request) -> ToolCall:
        name = f"{self.server}__{self.name}"
        if _is_codex(request):
            return _codex_call(request, name, dict(self.arguments))
        forms = (f"mcp__{name}", f"{self.server}_{self.name}")
        return ToolCall(next(filter(request.tool, forms), name), self.arguments)


def _path_arguments(path: str | PathLike[str]) -> Json:
    return dict.fromkeys(("file_path", "path", "filePath"), fspath(path))


def _call(request: Request, name: str, candidates: Json) -> ToolCall:
    """Calls the tool of that name, in any letter case, with the arguments its schema knows."""
    tool = next(
        filter(None, map(request.tool, (name, name.title(), _LONG_NAMES.get(name, name)))), None
    )
    if tool is None or tool.schema is None:
        offered = ", ".join(request.tools) or "none"
        raise OmniloopError(f"the engine offers no {name} tool (its tools: {offered})")
    known = tool.schema.get("properties", {})
    return ToolCall(tool.name, {key: value for key, value in candidates.items() if key in known})


def _is_codex(request: Request) -> bool:
    return "exec_command" in request.tools or "exec" in request.tools


def _codex_call(request: Request, name: str, arguments: Json | str) -> ToolCall:
    if name not in request.tools:
        # Newer models get one tool, which runs JavaScript that calls the others.
        name, arguments = "exec", f"text(await tools.{name}({json.dumps(arguments)}));"
    tool = request.tool(name)
    is_translated = isinstance(arguments, str) and tool and tool.schema
    return ToolCall(name, {"input": arguments} if is_translated else arguments)


def _codex_patch(request: Request, lines: Iterable[str]) -> ToolCall:
    patch = "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])
    if "exec_command" in request.tools and "apply_patch" not in request.tools:
        return ToolCall(
            "exec_command", {"cmd": f"apply_patch <<'END_OF_PATCH'\n{patch}END_OF_PATCH"}
        )
    return _codex_call(request, "apply_patch", patch)


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.removesuffix("\n").split("\n")] if text else []
