"""A session's permissions, in Codex's terms."""

from pathlib import Path

from omniloop.kit.driver import SessionSpec
from omniloop.kit.native import Json
from omniloop.vocabulary import Sandbox


def scratch_folder(spec: SessionSpec) -> Path:
    """The session's $TMPDIR under workspace-write, where /tmp itself is closed."""
    return spec.folder / "tmp"


def for_thread(spec: SessionSpec) -> Json:
    """The parameters that load a thread.

    It always loads read-only. Given more, Codex would decide to trust the repository, and run its
    MCP commands; told to distrust it, Codex would skip its AGENTS.md.
    """
    return {
        "cwd": str(spec.cwd),
        "sandbox": "read-only",
        "approvalPolicy": "on-request" if spec.ask else "never",
        "approvalsReviewer": "user",
    }


def for_turn(spec: SessionSpec) -> Json:
    """The parameters that give a turn, and its subagents, the session's real sandbox."""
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


def config(spec: SessionSpec) -> Json:
    """The thread's settings."""
    settings: Json = {"features.default_mode_request_user_input": spec.ask}
    if spec.sandbox is Sandbox.WORKSPACE_WRITE:
        settings["shell_environment_policy.set.TMPDIR"] = str(scratch_folder(spec))
    if spec.trust_workspace:
        trusted = {"trust_level": "trusted"}
        settings["projects"] = {str(folder): trusted for folder in _up_to_git_root(spec.cwd)}
        settings["bypass_hook_trust"] = True
    return settings


def _up_to_git_root(cwd: Path) -> list[Path]:
    folders = [cwd, *cwd.parents]
    depth = next((i for i, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return folders[: depth + 1]
