"""Holds one session's tool calls to its sandbox, through a hook that Codex runs before each."""

import json
import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from engine_codex.bubblewrap import RUNNER_VARIABLE
from engine_codex.patch_paths import patched_files, with_real_paths
from omniloop.kit.driver import Approval, SessionSpec
from omniloop.kit.native import Json
from omniloop.kit.tool_sandbox import Command, ToolSandbox, write_script
from omniloop.limits import MAX_BUDGET_SECONDS
from omniloop.v1 import Decision
from omniloop.vocabulary import Sandbox

_REMEMBERED_PATCHES = 100


class ToolCalls:
    """Answers the hook. `ask` puts an approval for the call with some id to the kit."""

    def __init__(
        self,
        spec: SessionSpec,
        sandbox: ToolSandbox,
        stand_ins: Sequence[Path],
        ask: Callable[[Approval, str], Awaitable[Decision]],
    ) -> None:
        self.patched: dict[str, list[Path]] = {}
        """The files of the latest patches, by their calls' ids."""
        self.approved: set[str] = set()
        """These patches have their approval already, should Codex ask for one too."""
        self._spec = spec
        self._sandbox = sandbox
        self._stand_ins = stand_ins
        self._ask = ask
        sandbox.on_question, sandbox.on_command = self._answer, self._adapt

    def hook(self) -> Json:
        """Returns the entry for Codex's `hooks.PreToolUse`."""
        command = (
            f"{shlex.join(self._sandbox.asker)} || exit 2"  # Any other failure lets a call by.
        )
        run = {"type": "command", "command": command, "timeout": MAX_BUDGET_SECONDS}
        return {"matcher": "^(apply_patch|Bash|view_image)$", "hooks": [run]}

    def variables(self) -> dict[str, str]:
        """Returns the variables that lead the thread's commands into the sandbox."""
        sandbox = self._sandbox
        variables = {"TMPDIR": str(sandbox.scratch), **sandbox.variables}
        if sandbox.runner:
            script = write_script(
                sandbox.private / "run", f'exec {shlex.join(sandbox.runner)} "$@"'
            )
            variables[RUNNER_VARIABLE] = str(script)
        return variables

    def _adapt(self, command: Command) -> None:
        ours = [*map(str, self._stand_ins)]
        folders = (it for it in os.get_exec_path(command.env) if it not in ours)
        command.env["PATH"] = os.pathsep.join(folders)
        del command.env[RUNNER_VARIABLE]

    async def _answer(self, text: str) -> str:
        event = json.loads(text)
        given, cwd = event["tool_input"], Path(event["cwd"])
        if reason := await self._refusal(event["tool_name"], given, cwd, event["tool_use_id"]):
            answer: Json = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        elif (command := given.get("command", "")) != (
            respelled := with_real_paths(command, str(self._spec.cwd))
        ):
            # Codex takes a new input only with "allow", which skips no check and no approval.
            answer = {"permissionDecision": "allow", "updatedInput": {"command": respelled}}
        else:
            return ""
        return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}})

    async def _refusal(self, tool: str, given: Json, cwd: Path, call_id: str) -> str:
        if tool == "view_image":
            objection = await self._sandbox.check_file(cwd / str(given.get("path", "")), "read")
            return objection.reason if objection else ""
        files = patched_files(given["command"], cwd, is_shell=tool == "Bash")
        if files and (reason := await self._refusal_of_patch(files, given, call_id)):
            return reason
        real = Path(os.path.realpath(cwd))
        found = [it for it in self._stand_ins if real == Path("/") or not it.is_relative_to(real)]
        if self._sandbox.runner and not any(os.access(it / "bwrap", os.X_OK) for it in found):
            return f"The sandbox cannot start a command in {cwd}. Start it elsewhere, with `cd`."
        return ""

    async def _refusal_of_patch(self, files: list[Path], given: Json, call_id: str) -> str:
        """Codex asks by itself about a file outside its folders, but not about all that can run."""
        spec, reason = self._spec, ""
        self.patched = dict([*self.patched.items(), (call_id, files)][-_REMEMBERED_PATCHES:])
        self.approved &= self.patched.keys() - {call_id}
        roots = (spec.cwd, *spec.add_dirs) if spec.sandbox is Sandbox.WORKSPACE_WRITE else ()
        for file in files:
            if objection := await self._sandbox.check_file(file, "write"):
                if objection.is_final:
                    return objection.reason
                if any(map(Path(os.path.realpath(file)).is_relative_to, roots)):
                    reason = objection.reason
        if not reason:
            return ""
        title, arguments = ", ".join(map(str, files)), json.dumps({"input": given["command"]})
        decision = await self._ask(
            Approval("apply_patch", title, arguments, reason, paths=files, diff=given["command"]),
            call_id,
        )
        if not decision.allow:
            return f"{reason} The patch was not approved. {decision.message}".strip()
        self.approved.add(call_id)
        return ""
