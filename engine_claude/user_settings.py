"""Reads the hooks and the MCP servers in the user's own Claude Code settings, and runs the hooks.

Claude Code cannot run the user's hooks without also running those in a workspace's skills. So each
becomes a callback, which the service answers by running its command.
"""

import asyncio
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from engine_claude.folders import user_folder
from omniloop.kit.environment import child_environment
from omniloop.kit.native import Json
from omniloop.kit.probe import probe
from omniloop.kit.user_settings import UserSettings, read_table

_HOOK_SECONDS = 600
_BLOCKS = 2  # A hook exits with this status to stop what it was told of.
_TAKE_PLAIN_TEXT = ("UserPromptSubmit", "SessionStart")


def read(cwd: Path) -> UserSettings:
    """Raises `EngineError` if a file cannot be read."""
    state = (user_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
    settings, own = (
        read_table(path, json.loads) for path in (user_folder() / "settings.json", state)
    )
    of_project = own.get("projects", {}).get(str(cwd), {})
    hooks = {} if settings.get("disableAllHooks") else settings.get("hooks", {})
    return UserSettings(hooks, own.get("mcpServers", {}) | of_project.get("mcpServers", {}))


class UserHooks:
    """The user's hooks that are commands."""

    def __init__(self, hooks: Json, cwd: Path) -> None:
        self.callbacks: dict[str, list[Json]] = {}
        """This is in the form that the `initialize` request takes."""
        self._commands: dict[str, Json] = {}
        self._cwd = cwd
        for event, entries in hooks.items():
            for entry in entries:
                for hook in (it for it in entry.get("hooks", ()) if it.get("type") == "command"):
                    self._commands[name := f"user-{len(self._commands)}"] = hook
                    callback = {"matcher": entry.get("matcher") or "*", "hookCallbackIds": [name]}
                    self.callbacks.setdefault(event, []).append(callback)

    async def run(self, name: str, event: Json) -> Json:
        """Runs one hook, and returns its outcome as a callback gives it."""
        hook, kind = self._commands[name], event["hook_event_name"]
        env = child_environment() | {"CLAUDE_PROJECT_DIR": str(self._cwd)}
        command, seconds = ["/bin/sh", "-c", hook["command"]], hook.get("timeout", _HOOK_SECONDS)
        try:
            ran = await asyncio.to_thread(
                probe, command, env, str(self._cwd), json.dumps(event), seconds
            )
        except subprocess.TimeoutExpired:
            return {}  # Claude Code, too, goes on without a hook that is late.
        if ran.returncode == _BLOCKS:
            return {"decision": "block", "reason": ran.stderr.strip()}
        if ran.returncode or not ran.stdout.strip():
            return {}
        with suppress(ValueError):
            if isinstance(answer := json.loads(ran.stdout), dict):
                return answer
        context = {"hookEventName": kind, "additionalContext": ran.stdout}
        return {"hookSpecificOutput": context} if kind in _TAKE_PLAIN_TEXT else {}
