"""Decides which tool calls may go ahead, and puts the others into words for a person."""

import json
import os
from pathlib import Path

from engine_claude import tools
from engine_claude.tool_server import native_name
from omniloop import v1
from omniloop.kit.driver import Approval, Question, SessionSpec
from omniloop.kit.native import Json
from omniloop.vocabulary import Sandbox

QUESTION_TOOL = "AskUserQuestion"

_HARMLESS = ("Read", "Glob", "Grep", "Skill", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate")
_GUARDED = ("Bash", "Agent", *tools.EDITORS)

GUARD_PATTERN = "|".join(_GUARDED)
"""This matches the tools to which `beyond_grant` can object."""


def offered_tools(spec: SessionSpec) -> list[str]:
    """Lists the built-in tools to offer. Others write files unasked, or reach other sessions."""
    questions = [QUESTION_TOOL] if spec.ask else []
    is_translated = spec.route and spec.provider and spec.route.api != spec.provider.api
    search = [] if is_translated else ["WebSearch"]  # It runs on Anthropic's servers.
    return [*_HARMLESS, *_GUARDED, "TaskStop", "WebFetch", *search, *questions]


def native_mode(spec: SessionSpec) -> str:
    """Returns Claude Code's permission mode.

    It is never "bypassPermissions", which Claude Code refuses to root, and which mutes questions.
    """
    return "default" if spec.sandbox is Sandbox.READ_ONLY else "acceptEdits"


def beyond_grant(spec: SessionSpec, tool: str, arguments: Json) -> str | None:
    """Says why the call needs an approval, whatever a settings file or a skill has allowed."""
    if spec.sandbox is Sandbox.DANGER_FULL_ACCESS:
        return None
    if tool == "Bash" and arguments.get("dangerouslyDisableSandbox"):
        return "The command would run outside the sandbox."
    if tool == "Agent" and arguments.get("isolation"):
        return "The subagent would get a git worktree, made outside the sandbox."
    if tool in tools.EDITORS:
        if spec.sandbox is Sandbox.READ_ONLY:
            return "The session is read-only."
        if not _is_inside(spec.cwd, tools.title(tool, arguments)):
            return "The file is outside the workspace."
    return None


def objection(spec: SessionSpec, request: Json) -> str | None:
    """Says why a `can_use_tool` request needs an approval, or None if the mode allows the call."""
    tool, arguments = request["tool_name"], request["input"]
    if reason := beyond_grant(spec, tool, arguments):
        return reason
    if tool in map(native_name, spec.tools):  # the host chose them
        return None
    # Claude Code asks about any command that it cannot analyse, but still runs it in the sandbox.
    if spec.sandbox is Sandbox.DANGER_FULL_ACCESS or tool in (*_HARMLESS, "Bash", "Agent"):
        return None
    # It takes a link to the workspace for a place outside. A protected file has another reason.
    if tool in tools.EDITORS and request.get("decision_reason_type") == "workingDir":
        return None
    return request.get("decision_reason") or f"The {spec.sandbox} sandbox does not cover this call."


def approval(tool: str, arguments: Json, reason: str) -> Approval:
    """Describes the call for the person who is asked to allow it."""
    return Approval(tool, tools.title(tool, arguments), json.dumps(arguments), reason)


def questions(arguments: Json) -> list[Question]:
    """Lists what a call of the question tool asks."""
    return [
        Question(
            asked["question"],
            [(option["label"], option.get("description", "")) for option in asked["options"]],
            bool(asked.get("multiSelect")),
        )
        for asked in arguments["questions"]
    ]


def answered(arguments: Json, answers: v1.Answers) -> Json:
    """Returns the question tool's arguments, with the answers where it looks for them."""
    pairs = zip(arguments["questions"], answers.answers, strict=False)
    return {**arguments, "answers": {q["question"]: ", ".join(a.values) for q, a in pairs}}


def _is_inside(cwd: Path, path: str) -> bool:
    """Claude Code drops ".." before it follows links, and the kernel after. Both must stay in."""
    named = cwd / os.path.expanduser(path.strip())  # noqa: PTH111 (Path's raises for "~nobody")
    try:
        targets = [Path(os.path.realpath(form)) for form in (named, os.path.normpath(named))]
    except ValueError:
        return False
    return all(target.is_relative_to(cwd) for target in targets)
