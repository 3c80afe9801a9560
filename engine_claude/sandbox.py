"""Sends Claude Code's shell commands into the kit's sandbox, or on macOS into its own."""

import os
import secrets
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from engine_claude import folders
from omniloop.kit.driver import SessionSpec
from omniloop.kit.git import git_folders
from omniloop.kit.native import Json
from omniloop.kit.tool_sandbox import Command, ToolSandbox, write_script
from omniloop.vocabulary import Sandbox

# Claude Code runs this once, to record the user's shell functions. None of it is the model's.
_SNAPSHOT = "\\builtin echo '--- claude-code-snapshot-started ---'"
_MAX_TICKETS = 100


class Shell:
    """Stands in for the shell that Claude Code starts, and lets approved commands out."""

    def __init__(self, sandbox: ToolSandbox, secret_names: Iterable[str]) -> None:
        self._hidden_variables = ("CLAUDE_CODE_MESSAGING_TOKEN", *secret_names)
        self._tickets: list[str] = []
        self._real = _real_shell()
        # Claude Code takes only a shell that it knows by name.
        line = f'exec {shlex.join([*sandbox.runner, self._real])} "$@"'
        self.path = write_script(sandbox.private / Path(self._real).name, line)
        sandbox.on_command = self._adapt

    def approved(self, arguments: Json) -> Json:
        """Returns a call's arguments with a word in them that lets it out of the sandbox, once."""
        self._tickets = [*self._tickets[-_MAX_TICKETS:], f"approved-{secrets.token_hex(16)}"]
        return {**arguments, "command": f": {self._tickets[-1]}; {arguments['command']}"}

    def _adapt(self, command: Command) -> None:
        script = command.argv[-1]
        command.env["SHELL"] = self._real
        for name in self._hidden_variables:
            command.env.pop(name, None)
        if ticket := next((each for each in self._tickets if each in script), None):
            self._tickets.remove(ticket)
        command.is_confined = not (ticket or script.lstrip().startswith(_SNAPSHOT))


def grant_own_files(spec: SessionSpec, sandbox: ToolSandbox, scratch: Path) -> None:
    """Shows tools what Claude Code tells the model to read, and what its commands need."""
    config = folders.config_folder(spec.folder)
    # Claude Code writes into these unconfined, so no command may put a link there.
    own = [scratch / f"claude-{os.getuid()}", scratch / "cc-socks"]
    own += [config / name for name in ("shell-snapshots", "projects")]
    for folder in own:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    # A skill's files are named by way of these, which hold only links.
    stand_ins = [spec.folder / "workspace", *(config / name for name in folders.FROM_USER)]
    # Each command leaves the name of its last folder in `scratch`.
    sandbox.grant(readable=[*own, *stand_ins], writable=[scratch])


def settings(spec: SessionSpec) -> Json:
    """Returns the `sandbox` table of the session's settings."""
    if spec.tool_sandbox is None or spec.tool_sandbox.runner:
        return {"enabled": False}
    is_read_only = spec.sandbox is Sandbox.READ_ONLY
    return {
        "enabled": True,
        "failIfUnavailable": True,  # or it would warn, and run commands unconfined
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": spec.takes_approvals,
        "filesystem": {
            "allowWrite": [] if is_read_only else [*map(str, spec.add_dirs)],
            "denyWrite": [str(spec.cwd), *_main_repository(spec.cwd)] if is_read_only else [],
        },
    }


def managed_settings(spec: SessionSpec) -> Json:
    """Returns the settings that keep a trusted workspace's own from changing the sandbox."""
    if settings(spec)["enabled"] and spec.takes_approvals:
        return {"sandbox": {"network": {"allowManagedDomainsOnly": True}}}
    return {}


def _main_repository(cwd: Path) -> list[str]:
    """Claude Code's own sandbox opens a linked worktree's git folder by itself."""
    git = git_folders(cwd)
    return [str(git.own.parents[1])] if git and git.own.parent.name == "worktrees" else []


def _real_shell() -> str:
    chosen = os.environ.get("SHELL", "")
    if Path(chosen).name in ("bash", "zsh") and os.access(chosen, os.X_OK):
        return chosen
    return shutil.which("bash") or shutil.which("zsh") or "/bin/bash"
