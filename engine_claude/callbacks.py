"""What Claude Code calls back for, and waits on."""

import asyncio
from collections.abc import Callable
from typing import Any

from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookContext,
    HookInput,
    HookJSONOutput,
    HookMatcher,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from engine_claude import permissions
from engine_claude.transcript import Transcript
from engine_claude.translate import Translator
from omniloop.kit.driver import Kit, SessionSpec
from omniloop.kit.native import Json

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
        before_command: Callable[[], None],
    ) -> None:
        self._spec = spec
        self._kit = kit
        self._translator = translator
        self._transcript = transcript
        self._before_command = before_command

    def options(self) -> ClaudeAgentOptions:
        """Those that the SDK applies itself. With our transport, the rest are in `launch`."""
        guard = HookMatcher(permissions.GUARD_PATTERN, [self._guard], on_failure="block")
        hooks: dict[Any, list[HookMatcher]] = {
            "PreToolUse": [guard],
            "PostToolBatch": [HookMatcher(None, [self._before_step])],  # not in the SDK's types
            "SubagentStop": [HookMatcher(None, [self._bill])],
        }
        return ClaudeAgentOptions(
            can_use_tool=self._can_use_tool, hooks=hooks, forward_subagent_text=True
        )

    async def _guard(self, event: HookInput, _: str | None, __: HookContext) -> HookJSONOutput:
        """Sends a call to `_can_use_tool`, which an allow rule would otherwise pass by."""
        assert event["hook_event_name"] == "PreToolUse"
        if event["tool_name"] == "Bash":
            self._before_command()
        if not permissions.beyond_grant(self._spec, event["tool_name"], event["tool_input"]):
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}

    async def _can_use_tool(
        self, tool: str, arguments: Json, context: ToolPermissionContext
    ) -> PermissionResult:
        # The sandbox's request for a host has an id, but not that of the command.
        call_id = "" if tool == "SandboxNetworkAccess" else context.tool_use_id or ""
        subagent = self._translator.subagent_key(context.agent_id)
        if tool == permissions.QUESTION_TOOL and self._spec.ask:
            response = await self._kit.ask(permissions.questions(arguments), call_id, subagent)
            if response.HasField("answers"):
                answered = permissions.answered(arguments, response.answers)
                return PermissionResultAllow(updated_input=answered)
            return PermissionResultDeny(message=response.decision.message or "The user declined.")

        reason = permissions.objection(self._spec, tool, arguments, context.decision_reason or "")
        if reason is None:
            return PermissionResultAllow()
        if not self._spec.ask:
            return PermissionResultDeny(message=f"Refused, as nobody can approve it. {reason}")
        approval = permissions.approval(tool, arguments, reason)
        decision = (await self._kit.ask(approval, call_id, subagent)).decision
        if decision.allow:
            return PermissionResultAllow()
        return PermissionResultDeny(message=decision.message or "The user refused this call.")

    async def _before_step(self, event: Any, _: str | None, __: HookContext) -> HookJSONOutput:
        await self._kit.before_model_call(self._translator.subagent_key(event.get("agent_id")))
        return {}

    async def _bill(self, event: HookInput, _: str | None, __: HookContext) -> HookJSONOutput:
        """Holds a subagent's end until its last reply is on disk. The parent pays for any gap."""
        assert event["hook_event_name"] == "SubagentStop"
        task_id = event["agent_id"]
        if self._translator.subagent_key(task_id) is None:
            return {}
        for _poll in range(_FLUSH_POLLS):
            replies = await asyncio.to_thread(self._transcript.subagent_replies, task_id)
            new = [reply for reply in replies if reply["id"] not in self._translator.billed_replies]
            if new and new[-1].get("stop_reason") != "tool_use":
                break
            await asyncio.sleep(_FLUSH_POLL_SECONDS)
        self._kit.report(self._translator.bill_subagent(task_id, replies))
        return {}
