"""Puts Codex's approvals and questions in the kit's terms, and the responses in Codex's."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from engine_codex import tools
from omniloop import v1
from omniloop.kit.driver import Approval, Question
from omniloop.kit.native import Json
from omniloop.kit.reports import ToolCallDone


@dataclass(frozen=True)
class Interaction:
    """Holds what to ask a person, and the function that words their response for Codex."""

    request: Approval | Sequence[Question]
    answer: Callable[[v1.InteractionResponse], Json]


def interaction(method: str, params: Json, call: ToolCallDone | None) -> Interaction | None:
    """Reads a request about `call`. It returns None if a host could not answer such a request."""
    reason = params.get("reason") or ""
    match method:
        case "item/commandExecution/requestApproval":
            command = tools.unwrapped(params.get("command") or "")
            name, arguments = (call.name, call.arguments) if call else ("exec_command", "{}")
            # The model chooses the shell, so the rules see past it only if it is the system's.
            whole = params.get("command") or ""
            ruled = (
                command
                if whole.startswith(("/bin/", "/usr/bin/")) and "/../" not in whole.split()[0]
                else whole
            )
            cwd = Path(params["cwd"]) if params.get("cwd") else None
            return Interaction(
                Approval(name, command, arguments, reason, ruled, cwd=cwd), _decision
            )
        case "item/fileChange/requestApproval" if call:
            patch = tools.patch_of(call)
            approval = Approval(call.name, call.title, call.arguments, reason, diff=patch)
            return Interaction(approval, _decision)
        case "mcpServer/elicitation/request":
            about = params.get("_meta") or {}
            if about.get("codex_approval_kind") == "mcp_tool_call":
                arguments = json.dumps(about.get("tool_params", {}))
                approval = Approval(f"mcp__{params['serverName']}", params["message"], arguments)
                return Interaction(approval, _action)
        case "item/tool/requestUserInput":
            asked = params["questions"]
            return Interaction([*map(_question, asked)], lambda given: _answers(asked, given))
    return None


def _question(asked: Json) -> Question:
    choices = [(option["label"], option["description"]) for option in asked["options"] or ()]
    return Question(asked["question"], choices)


def _decision(response: v1.InteractionResponse) -> Json:
    return {"decision": "accept" if response.decision.allow else "decline"}


def _action(response: v1.InteractionResponse) -> Json:
    return {"action": "accept", "content": {}} if response.decision.allow else {"action": "decline"}


def _answers(asked: list[Json], response: v1.InteractionResponse) -> Json:
    pairs = zip(asked, response.answers.answers, strict=False)
    return {"answers": {question["id"]: {"answers": [*given.values]} for question, given in pairs}}
