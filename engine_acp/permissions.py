"""Decides on an agent's request for permission.

What the sandbox allows needs no person. An approval never lifts the sandbox from a command.
"""

import json
from collections.abc import Awaitable, Callable

from engine_acp.calls import Call
from omniloop import v1
from omniloop.kit.driver import Approval, SessionSpec
from omniloop.kit.native import Json
from omniloop.kit.tool_sandbox import FileUse, Objection, ToolSandbox

Ask = Callable[[Approval], Awaitable[v1.Decision]]

_NOT_APPROVED = "It was not approved."


async def refusal_of(call: Call, spec: SessionSpec, ask: Ask, *, can_widen: bool) -> str:
    """Returns why the call may not go ahead, or "". `can_widen`: it could edit if approved."""
    if spec.tool_sandbox is None or not (
        objection := await _objection(call, spec, spec.tool_sandbox)
    ):
        return ""
    paths = [spec.cwd / path for path in call.paths]
    own = (spec.cwd, *spec.add_dirs)
    is_at_home = all(any(map(path.resolve().is_relative_to, own)) for path in paths)
    if objection.is_final or not (can_widen and is_at_home):
        return objection.reason
    diff = "".join(diff.unified_diff.split("\n", 2)[-1] for diff in call.diffs)
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    decision = await ask(
        Approval(call.name, call.title, arguments, objection.reason, paths=paths, diff=diff)
    )
    return "" if decision.allow else f"{objection.reason} {decision.message or _NOT_APPROVED}"


def outcome(options: list[Json], *, allows: bool) -> Json:
    """Returns the answer that picks the fitting option. A lasting one would bypass the kit."""
    wanted = "allow_once" if allows else "reject_once"
    picked = next((it.get("optionId") for it in options if it.get("kind") == wanted), None)
    return (
        {"outcome": "cancelled"} if picked is None else {"outcome": "selected", "optionId": picked}
    )


async def _objection(call: Call, spec: SessionSpec, sandbox: ToolSandbox) -> Objection | None:
    if call.acp_kind == "fetch" and "url" in call.arguments:
        return await sandbox.check_url(str(call.arguments["url"]))
    if call.is_edit and call.command and (denial := sandbox.check_command(call.command)):
        return denial
    if call.is_edit and not call.paths:
        return Objection("The edit does not say which file it would change.", is_final=True)
    use: FileUse = "write" if call.is_edit else "read"  # What is hidden, the agent cannot search.
    found = [it for path in call.paths if (it := await sandbox.check_file(spec.cwd / path, use))]
    return max(found, key=lambda objection: objection.is_final, default=None)
