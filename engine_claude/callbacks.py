"""Answers the hooks and the permission requests for which Claude Code waits."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from engine_claude import permissions
from engine_claude.sandbox import Shell
from engine_claude.transcript import Transcript
from engine_claude.translate import Translator
from omniloop.kit.driver import Kit, SessionSpec
from omniloop.kit.native import Json

HOOKS: dict[str, list[Json]] = {
    "PreToolUse": [
        {"matcher": permissions.GUARD_PATTERN, "hookCallbackIds": ["guard"], "onFailure": "block"}
    ],
    "PostToolBatch": [{"hookCallbackIds": ["before_step"]}],
    "SubagentStop": [{"hookCallbackIds": ["bill"]}],
}
"""The `initialize` request registers these, and `Callbacks.run_hook` answers them."""

_FLUSH_POLL_SECONDS = 0.05
_FLUSH_POLLS = 40


class Callbacks:
    """Holds one session's tool calls to its permissions and budget, and bills its subagents."""

    def __init__(
        self,
        spec: SessionSpec,
        kit: Kit,
        translator: Translator,
        transcript: Transcript,
        before_command: Callable[[], Awaitable[None]],
        shell: Shell | None,
    ) -> None:
        self._spec = spec
        self._kit = kit
        self._translator = translator
        self._transcript = transcript
        self._before_command = before_command
        self._shell = shell
        self._cwd = spec.cwd
        """Claude Code reads a relative path from here. A command can change it."""

    async def run_hook(self, request: Json) -> Json:
        """Answers a `hook_callback` request."""
        hooks = {"guard": self._guard, "before_step": self._before_step, "bill": self._bill}
        return await hooks[request["callback_id"]](request["input"])

    async def can_use_tool(self, request: Json) -> Json:
        """Answers a `can_use_tool` request, by asking a person if the session's mode needs that."""
        tool, arguments = request["tool_name"], request["input"]
        # The sandbox's request for a host has an id, but not that of the command.
        call_id = "" if tool == "SandboxNetworkAccess" else request.get("tool_use_id") or ""
        subagent = self._translator.subagent_key(request.get("agent_id"))
        if tool == permissions.QUESTION_TOOL and self._spec.ask:
            response = await self._kit.ask(permissions.questions(arguments), call_id, subagent)
            if response.HasField("answers"):
                return _allow(permissions.answered(arguments, response.answers))
            return _deny(response.decision.message.strip() or "The user declined.")

        objection = None
        if tool != "WebFetch":  # The guard has asked about its host already.
            objection = await permissions.beyond_grant(self._spec, tool, arguments, self._cwd)
        objection = objection or permissions.own_objection(self._spec, request)
        if objection is None:
            return _allow(arguments)
        if objection.is_final:
            return _deny(objection.reason)
        if not self._spec.takes_approvals:
            return _deny(f"Refused, as nobody can approve it. {objection.reason}")
        approval = permissions.approval(tool, arguments, objection.reason, self._cwd)
        decision = (await self._kit.ask(approval, call_id, subagent)).decision
        if not decision.allow:
            return _deny(decision.message.strip() or "The user refused this call.")
        return _allow(
            self._shell.approved(arguments) if self._shell and tool == "Bash" else arguments
        )

    async def _guard(self, event: Json) -> Json:
        """Makes Claude Code ask `can_use_tool` about a call that an allow rule would let pass."""
        tool, self._cwd = event["tool_name"], Path(event["cwd"])
        if tool == "Bash":
            await self._before_command()
        objection = await permissions.beyond_grant(self._spec, tool, event["tool_input"], self._cwd)
        if objection is None:
            return {}
        decision = {
            "permissionDecision": "deny" if objection.is_final else "ask",
            "permissionDecisionReason": objection.reason,
        }
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    async def _before_step(self, event: Json) -> Json:
        await self._kit.before_model_call(self._translator.subagent_key(event.get("agent_id")))
        return {}

    async def _bill(self, event: Json) -> Json:
        """Holds a subagent's end until its last reply is on disk. The parent pays for any gap."""
        task_id = event["agent_id"]
        if self._translator.subagent_key(task_id) is None:
            return {}
        for _poll in range(_FLUSH_POLLS):
            replies = await asyncio.to_thread(self._transcript.subagent_replies, task_id)
            new = self._translator.unbilled(task_id, replies)
            if new and new[-1].get("stop_reason") != "tool_use":
                break
            await asyncio.sleep(_FLUSH_POLL_SECONDS)
        self._kit.report(self._translator.bill_subagent(task_id, replies))
        return {}


def _allow(arguments: Json) -> Json:
    return {"behavior": "allow", "updatedInput": arguments}


def _deny(message: str) -> Json:
    return {"behavior": "deny", "message": message}
