"""Puts Codex's tool calls and results in the terms that all engines share."""

import base64
import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePath

from engine_codex.patch_paths import patched_files
from omniloop import v1
from omniloop.kit.driver import ToolOutcome
from omniloop.kit.native import Json, diff_of
from omniloop.kit.reports import Diff, Image, ToolCallDone, ToolResult

_KINDS = {
    "exec_command": v1.TOOL_KIND_SHELL,
    "write_stdin": v1.TOOL_KIND_SHELL,
    "view_image": v1.TOOL_KIND_READ,
}
_PATCH_COMMAND = re.compile(r"\s*(?:cd \S+ && )?apply_patch\b")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)
_PROCESS_HEADER = re.compile(
    r"(?:Chunk ID: .*\n)?Wall time: .*\n"
    r"Process (?:exited with code (?P<exit>-?\d+)|running with session ID (?P<process>\d+))\n"
    r"(?:Original token count: .*\n)?Output:\n"
)
_PATCH_APPLIED = re.compile(r"(?:Wall time: .*\nOutput:\n)?Exit code: 0\n")
# The rollout has no error flag. These tools succeed only in a form that is recognised.
_FAIL_IN_PLAIN_TEXT = ("exec_command", "write_stdin", "apply_patch", "view_image")
_FAILURE = re.compile(
    r"unsupported (custom tool )?call|failed to parse|aborted|Script failed|\w+ is unavailable"
)


def call_from_record(record: Json) -> ToolCallDone:
    """Reads a call from the rollout. Free text, such as a patch, becomes `{"input": ...}`."""
    if record["type"] == "tool_search_call":
        return _call(record["call_id"], "tool_search", json.dumps(record["arguments"]))
    if "input" in record:
        arguments = json.dumps({"input": record["input"]}, ensure_ascii=False)
    else:
        arguments = record["arguments"]
    return _call(record["call_id"], record["name"], arguments)


def call_from_item(item: Json) -> ToolCallDone:
    """Reads a call from its item. A call that a script made has no record in the rollout."""
    match item["type"]:
        case "commandExecution":
            return _call(
                item["id"], "exec_command", json.dumps({"cmd": unwrapped(item["command"])})
            )
        case "fileChange":
            paths = [change["path"] for change in item["changes"]]
            arguments = json.dumps({"changes": item["changes"]})
            return ToolCallDone(
                item["id"],
                item["id"],
                "apply_patch",
                arguments,
                v1.TOOL_KIND_EDIT,
                ", ".join(paths),
                paths=[
                    *paths,
                    *filter(None, (it["kind"].get("move_path") for it in item["changes"])),
                ],
            )
        case "dynamicToolCall":
            return _call(item["id"], item["tool"], json.dumps(item["arguments"]))
    return _call(
        item["id"], f"mcp__{item['server']}__{item['tool']}", json.dumps(item["arguments"])
    )


def result_from_item(item: Json) -> ToolResult:
    """Reads the result of a call that ran, or that a person refused."""
    if item["status"] == "declined":
        return ToolResult(item["id"], ["The call was not approved."], is_error=True)
    failed = item["status"] != "completed"
    content: list[str | Image | Diff]
    match item["type"]:
        case "commandExecution":
            content = [_with_exit_code(item["aggregatedOutput"] or "", item["exitCode"])]
        case "fileChange":
            content = [_diff(change) for change in item["changes"]]
        case "dynamicToolCall":
            content = list(_parts(item["contentItems"] or []))
        case _:
            error = item["error"]
            content = [error["message"]] if error else list(_parts(item["result"]["content"]))
    return ToolResult(item["id"], content, failed)


def result_from_record(record: Json, name: str) -> ToolResult:
    """Reads a result from the rollout, as the model got it."""
    if record["type"] == "tool_search_output":
        return ToolResult(record["call_id"], ["\n".join(_tool_names(record["tools"]))])
    call_id, output = record["call_id"], record["output"]
    content = [output] if isinstance(output, str) else list(_parts(output))
    text = content[0] if content and isinstance(content[0], str) else ""
    if header := _PROCESS_HEADER.match(text):
        if header["exit"] is None:
            return ToolResult(call_id, content)
        exit_code = int(header["exit"])
        return ToolResult(
            call_id, [_with_exit_code(text[header.end() :], exit_code)], exit_code != 0
        )
    has_image = any(isinstance(part, Image) for part in content)
    failed = name in _FAIL_IN_PLAIN_TEXT or bool(_FAILURE.match(text))
    return ToolResult(call_id, content, failed and not (has_image or _PATCH_APPLIED.match(text)))


def could_be_about(item: Json, call: ToolCallDone) -> bool:
    """Says whether an item, or a request that has an item's fields, asks for what `call` does."""
    if "changes" in item:
        changed = {PurePath(change["path"]).name for change in item["changes"]}
        patched = {PurePath(path).name for path in call.title.split(", ")}
        return call.kind == v1.TOOL_KIND_EDIT and changed == patched
    if "command" in item:
        return parsed(call.arguments).get("cmd") == unwrapped(item["command"] or "")
    if "arguments" in item:
        return call.name.endswith(item["tool"]) and parsed(call.arguments) == item["arguments"]
    if "prompt" in item:
        return bool(parsed(call.arguments).get("message") == item["prompt"])
    return True


def patch_of(call: ToolCallDone) -> str:
    """Returns the patch in a call, in Codex's own form, whose lines are marked as in a diff."""
    given = parsed(call.arguments)
    if isinstance(changes := given.get("changes"), list) and "input" not in given:
        return "".join(_diff(change).unified_diff for change in changes)
    return str(given.get("input") or given.get("cmd") or "")


def dynamic_result(outcome: ToolOutcome) -> Json:
    """Returns the reply to Codex's call of a tool that omniloop added."""
    items = [
        {"type": "inputText", "text": part}
        if isinstance(part, str)
        else {"type": "inputImage", "imageUrl": part.data_url}
        for part in outcome.content
    ]
    return {"success": not outcome.is_error, "contentItems": items}


def process_left_running(record: Json) -> str | None:
    """Returns the id of the process that an output says goes on in the background, if any."""
    header = _PROCESS_HEADER.match(str(record.get("output")))
    return header["process"] if header else None


def unwrapped(command: str) -> str:
    """Returns a command without the `bash -c` that Codex puts around it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    match words:
        case [_, "-c" | "-lc", script]:
            return script
    return command


def parsed(arguments: str) -> Json:
    """Returns a call's arguments, which are empty if the model did not write a JSON object."""
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _call(call_id: str, name: str, arguments: str) -> ToolCallDone:
    given = parsed(arguments)
    command = str(given.get("cmd", ""))
    if name == "apply_patch" or _PATCH_COMMAND.match(command):
        kind = v1.TOOL_KIND_EDIT
        patch, folder = (
            command or str(given.get("input", "")),
            Path(str(given.get("workdir") or "")),
        )
        title = ", ".join(_PATCHED_FILE.findall(patch))
        files = patched_files(patch, folder, is_shell=bool(command))
        paths = [str(file) if file.is_absolute() else f"./{file}" for file in files]
        return ToolCallDone(call_id, call_id, name, arguments, kind, title, command or None, paths)
    title = command or str(given.get("path", ""))
    return ToolCallDone(
        call_id, call_id, name, arguments, _KINDS.get(name, v1.TOOL_KIND_OTHER), title
    )


def _tool_names(offered: list[Json]) -> Iterator[str]:
    for tool in offered:
        yield from _tool_names(tool["tools"]) if "tools" in tool else [tool["name"]]


def _with_exit_code(output: str, exit_code: int | None) -> str:
    return f"{output.rstrip()}\nExit code {exit_code}".lstrip("\n") if exit_code else output


def _diff(change: Json) -> Diff:
    """Makes a diff. Codex gives the whole text of an added or deleted file, or else bare hunks."""
    path, text = change["path"], change["diff"]
    match change["kind"]["type"]:
        case "add":
            return diff_of(path, None, text)
        case "delete":
            return diff_of(path, text, None)
    new_path = change["kind"].get("move_path") or path
    hunks = text.removesuffix(f"\n\nMoved to: {new_path}")
    return Diff(new_path, f"--- {path}\n+++ {new_path}\n{hunks}")


def _parts(parts: list[Json]) -> Iterator[str | Image]:
    """Reads content that is in the Responses API's form, in Codex's own or in MCP's."""
    for part in parts:
        if "text" in part:
            yield str(part["text"])
        elif part["type"] == "image":
            yield Image(str(part["mimeType"]), base64.b64decode(part["data"]))
        elif inline := _DATA_URL.match(part.get("image_url") or part.get("imageUrl", "")):
            yield Image(inline[1], base64.b64decode(inline[2]))
        else:
            yield json.dumps(part)
