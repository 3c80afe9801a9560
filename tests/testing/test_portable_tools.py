"""The tool names and parameters here are those that the pinned engines offer."""

from pathlib import Path

import pytest

from omniloop.errors import OmniloopError
from omniloop.testing import EditFile, ReadFile, Request, Shell, Tool, ToolCall, WriteFile
from omniloop.testing.request import Conversation


def offering(**tools):
    """Each tool's parameters, or None for one that takes free text."""
    offered = [
        Tool(name, names and {"properties": dict.fromkeys(names.split())})
        for name, names in tools.items()
    ]
    return Request("api", "/", "m", {}, {}, Conversation([], offered, None))


CLAUDE = offering(
    Bash="command timeout description dangerouslyDisableSandbox",
    Read="file_path offset limit",
    Write="file_path content",
    Edit="file_path old_string new_string replace_all",
)
DSH = offering(bash="description command sandbox_permissions justification")
PI = offering(bash="command timeout", read="path", write="path content", edit="path edits")
CODEX = offering(exec_command="cmd", apply_patch=None)
CODEX_WITHOUT_PATCH_TOOL = offering(exec_command="cmd")
CODEX_CODE_MODE = offering(exec=None)

EDIT = EditFile("f", "a\nb\n", "c")
PATCH = "*** Begin Patch\n*** Update File: f\n@@\n-a\n-b\n+c\n*** End Patch\n"
WHY = "Scripted step"


@pytest.mark.parametrize(
    ("offered", "action", "name", "arguments"),
    [
        (CLAUDE, Shell("ls"), "Bash", {"command": "ls", "description": WHY}),
        (CLAUDE, ReadFile(Path("/f")), "Read", {"file_path": "/f"}),
        (CLAUDE, WriteFile("f", "x"), "Write", {"file_path": "f", "content": "x"}),
        (CLAUDE, EDIT, "Edit", {"file_path": "f", "old_string": "a\nb\n", "new_string": "c"}),
        (PI, Shell("ls", escalate=True), "bash", {"command": "ls"}),
        (PI, WriteFile("f", "x"), "write", {"path": "f", "content": "x"}),
        (PI, EDIT, "edit", {"path": "f", "edits": [{"oldText": "a\nb\n", "newText": "c"}]}),
        (CODEX, Shell("ls"), "exec_command", {"cmd": "ls"}),
        (CODEX, ReadFile("-a $b"), "exec_command", {"cmd": "cat -- '-a $b'"}),
        (CODEX, EDIT, "apply_patch", PATCH),
        (
            CODEX,
            WriteFile("f", "a\n\nb\n"),
            "apply_patch",
            "*** Begin Patch\n*** Add File: f\n+a\n+\n+b\n*** End Patch\n",
        ),
        (
            CODEX_WITHOUT_PATCH_TOOL,
            EDIT,
            "exec_command",
            {"cmd": f"apply_patch <<'END_OF_PATCH'\n{PATCH}END_OF_PATCH"},
        ),
        (CODEX_CODE_MODE, Shell("ls"), "exec", 'text(await tools.exec_command({"cmd": "ls"}));'),
    ],
)
def test_an_action_becomes_the_engines_own_call(offered, action, name, arguments):
    assert action.native_call(offered) == ToolCall(name, arguments)


@pytest.mark.parametrize(
    ("offered", "added"),
    [
        (CLAUDE, {"dangerouslyDisableSandbox": True}),
        (DSH, {"sandbox_permissions": "danger-full-access", "justification": WHY}),
        (CODEX, {"sandbox_permissions": "require_escalated", "justification": WHY}),
    ],
)
def test_escalation_is_asked_for_in_the_engines_own_words(offered, added):
    plain = Shell("ls").native_call(offered).arguments
    assert Shell("ls", escalate=True).native_call(offered).arguments == {**plain, **added}


def test_a_tool_that_is_not_offered_is_named():
    with pytest.raises(OmniloopError, match=r"no write tool \(its tools: bash\)"):
        WriteFile("f", "x").native_call(DSH)
