"""Puts a session's permissions in Codex's terms."""

from pathlib import Path

from omniloop.kit.driver import SessionSpec
from omniloop.kit.environment import unconfined_variables
from omniloop.kit.git import folders_up_to_root
from omniloop.kit.native import Json
from omniloop.vocabulary import Sandbox


def scratch_folder(spec: SessionSpec) -> Path:
    """Returns the session's $TMPDIR under workspace-write, where /tmp itself is closed."""
    return spec.folder / "tmp"


def for_thread(spec: SessionSpec) -> Json:
    """Returns the parameters that load a thread.

    A thread always loads read-only. With a wider mode, Codex would decide to trust the repository
    and run its MCP commands. If we marked the repository untrusted, Codex would skip its AGENTS.md.
    """
    return {
        "cwd": str(spec.cwd),
        "sandbox": "read-only",
        "approvalPolicy": "on-request" if spec.ask else "never",
        "approvalsReviewer": "user",
    }


def for_turn(spec: SessionSpec) -> Json:
    """Returns the parameters that give a turn, and its subagents, the session's real sandbox."""
    policies: dict[Sandbox, Json] = {
        Sandbox.READ_ONLY: {"type": "readOnly"},
        Sandbox.WORKSPACE_WRITE: {
            "type": "workspaceWrite",
            "writableRoots": [str(scratch_folder(spec))],
            "excludeSlashTmp": True,
            "excludeTmpdirEnvVar": True,
        },
        Sandbox.DANGER_FULL_ACCESS: {"type": "dangerFullAccess"},
    }
    return {"sandboxPolicy": policies[spec.sandbox]}


def config(spec: SessionSpec, hook_trust: Json) -> Json:
    """Returns the thread's settings. `hook_trust` is `AppServer.hook_trust`."""
    settings: Json = {"features.default_mode_request_user_input": spec.ask}
    for name, value in unconfined_variables(spec.sandbox).items():
        settings[f"shell_environment_policy.set.{name}"] = value
    if spec.sandbox is Sandbox.WORKSPACE_WRITE:
        settings["shell_environment_policy.set.TMPDIR"] = str(scratch_folder(spec))
        settings["hooks.state"] = hook_trust
    if spec.trust_workspace:
        trusted = {"trust_level": "trusted"}
        settings["projects"] = {str(folder): trusted for folder in folders_up_to_root(spec.cwd)}
        settings["bypass_hook_trust"] = True
    return settings
