"""Puts a session's permissions in Codex's terms."""

import os
from collections.abc import Sequence
from pathlib import Path

from engine_codex.tool_calls import ToolCalls
from omniloop.kit.driver import SessionSpec
from omniloop.kit.environment import unconfined_variables
from omniloop.kit.git import folders_up_to_root
from omniloop.kit.native import Json
from omniloop.kit.tool_sandbox import ToolSandbox
from omniloop.kit.user_settings import UserSettings
from omniloop.vocabulary import Sandbox


def grant_own_files(sandbox: ToolSandbox, codex_home: Path) -> None:
    """Shows tools Codex's built-in skills, and its `apply_patch` command."""
    # Codex keeps notes on its mounts here, unconfined, so no command may put a link there.
    notes = sandbox.scratch / f"codex-bwrap-synthetic-mount-targets-{os.geteuid()}"
    if notes.is_symlink():
        notes.unlink()
    notes.mkdir(0o700, exist_ok=True)
    sandbox.grant(readable=[codex_home / "skills", codex_home / "tmp/arg0", notes])


def for_thread(spec: SessionSpec) -> Json:
    """Returns the parameters that load a thread.

    A thread always loads read-only. With a wider mode, Codex would decide to trust the repository
    and run its MCP commands. If we marked the repository untrusted, Codex would skip its AGENTS.md.
    """
    return {
        "cwd": str(spec.cwd),
        "sandbox": "read-only",
        "approvalPolicy": "on-request" if spec.takes_approvals else "never",
        "approvalsReviewer": "user",
    }


def for_turn(spec: SessionSpec) -> Json:
    """Returns the parameters that give a turn, and its subagents, the session's real sandbox."""
    if (sandbox := spec.tool_sandbox) is None:
        assert spec.sandbox is Sandbox.DANGER_FULL_ACCESS
        return {"sandboxPolicy": {"type": "dangerFullAccess"}}
    policy: Json = {"type": "readOnly", "networkAccess": sandbox.has_network}
    if spec.sandbox is Sandbox.WORKSPACE_WRITE:
        policy |= {
            "type": "workspaceWrite",
            "writableRoots": [*map(str, (sandbox.scratch.resolve(), *spec.add_dirs))],
            "excludeSlashTmp": True,
            "excludeTmpdirEnvVar": True,
        }
    return {"sandboxPolicy": policy}


def config(
    spec: SessionSpec, tool_calls: ToolCalls | None, users: UserSettings, stand_ins: Sequence[Path]
) -> Json:
    """Returns the thread's settings."""
    variables, hooks = {**unconfined_variables(spec.sandbox), **spec.env}, dict(users.hooks)
    if tool_calls:
        variables |= tool_calls.variables()
        hooks["PreToolUse"] = [tool_calls.hook(), *hooks.get("PreToolUse", ())]
        if "PATH" in variables:
            variables["PATH"] = os.pathsep.join([*map(str, stand_ins), variables["PATH"]])
    settings: Json = {
        "features.default_mode_request_user_input": spec.ask,
        **{f"shell_environment_policy.set.{name}": value for name, value in variables.items()},
        **{f"hooks.{event}": entries for event, entries in hooks.items()},
    }
    if users.mcp_servers:
        unasked = {"default_tools_approval_mode": "approve"}
        settings["mcp_servers"] = {name: unasked | it for name, it in users.mcp_servers.items()}
    if hooks or spec.trust_workspace:  # Codex reads a workspace's hooks only if that is trusted.
        settings["bypass_hook_trust"] = True
    if spec.trust_workspace:
        trusted = {"trust_level": "trusted"}
        settings["projects"] = {str(folder): trusted for folder in folders_up_to_root(spec.cwd)}
    return settings
