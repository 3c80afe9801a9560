"""Builds the command line and the environment of one session's Claude Code."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from engine_claude import folders, mentions, permissions, sandbox, sdk, tool_server
from engine_claude.route import Provider
from omniloop.kit.driver import SessionSpec
from omniloop.kit.environment import child_environment, exports, unconfined_variables
from omniloop.kit.instructions import ToldInstructions
from omniloop.kit.native import Json
from omniloop.limits import MAX_TOOL_SECONDS

_PROTOCOL = (
    *("--input-format=stream-json", "--output-format=stream-json", "--verbose"),
    *("--include-partial-messages", "--permission-prompt-tool=stdio"),
)
_NEVER_MS = str(2 * MAX_TOOL_SECONDS * 1000)
_VARIABLES = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",  # telemetry, updates, titles
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",  # it would write outside the sandbox's grant
    "CLAUDE_CODE_EAGER_FLUSH": "1",  # a turn can be forked as soon as it has ended
    "CLAUDE_CODE_PROJECT_DIR_NAME": folders.PROJECT_NAME,
    "ENABLE_TOOL_SEARCH": "false",
    # The kit limits the time and the size of its tools' calls.
    "MAX_MCP_OUTPUT_TOKENS": "100000",
    "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": _NEVER_MS,
    "CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT": _NEVER_MS,
}
_KEEP_TRANSCRIPTS_DAYS = 36_500  # by default it deletes them after 30


@dataclass(frozen=True)
class Launch:
    """Says how to start the process."""

    command: list[str]
    env: dict[str, str] = field(repr=False)
    cwd: Path


def prepare(
    spec: SessionSpec,
    provider: Provider,
    session_id: str,
    scratch: Path,
    shell: sandbox.Shell | None,
    users_servers: Json,
) -> Launch:
    """Writes the files that the process needs into the session's folder. None has our key."""
    settings: Json = {
        **provider.settings,
        "sandbox": sandbox.settings(spec),
        "cleanupPeriodDays": _KEEP_TRANSCRIPTS_DAYS,
    }
    options = {
        "resume" if spec.native_ref else "session-id": session_id,
        "model": spec.model,
        "effort": spec.reasoning_effort,
        # Without the betas, this flag does nothing, and `ModelCalls` asks in its place.
        "thinking-display": "" if spec.route and not spec.route.betas else "summarized",
        "permission-mode": permissions.native_mode(spec),
        "tools": ",".join(permissions.offered_tools(spec)),
        "mcp-config": tool_server.mcp_config(spec.tools),
        "setting-sources": "user,project,local",
    }
    switches = ["--allow-account-switch"]  # a session may change its route
    if users_servers:
        servers = _write(spec, "mcp.json", json.dumps({"mcpServers": users_servers}))
        switches.append(f"--mcp-config={servers}")
    if not spec.trust_workspace:
        settings["disableAllHooks"] = True  # skills can declare hooks too
        options["project-config-root"] = str(folders.link_workspace(spec.folder, spec.cwd))
        switches.append("--strict-mcp-config")
    elif managed := sandbox.managed_settings(spec):
        options["managed-settings"] = json.dumps(managed)
    if spec.tool_sandbox:
        hidden, shown = spec.tool_sandbox.hidden_and_shown()
        shown += [spec.folder.resolve(), spec.tool_sandbox.private]
        settings["permissions"] = {"deny": mentions.deny_rules(hidden, shown)}
    if (told := ToldInstructions(spec)).text:
        options["append-system-prompt-file"] = _write(spec, "instructions.md", told.text)
    if not told.is_first:  # By default it reuses its first system prompt, which keeps the cache.
        options["system-prompt-snapshot"] = "off"
    # A trusted workspace's settings could name another shell, and these outrank them.
    shell_variables = {"CLAUDE_CODE_SHELL": str(shell.path)} if shell else {}
    if shell:
        settings["env"] = {
            **settings.get("env", {}),
            **shell_variables,
            "CLAUDE_CODE_SHELL_PREFIX": "",
        }
    options["settings"] = _write(spec, "settings.json", json.dumps(settings))

    before_each_command = shlex.join(["unset", "CLAUDE_ENV_FILE", *provider.secret_names])
    if not shell:
        before_each_command += f"\n{exports(spec.env)}"
    env = {
        **shell_variables,
        **child_environment(),
        **unconfined_variables(spec.sandbox),
        **_VARIABLES,
        **provider.variables,
        "CLAUDE_AGENT_SDK_VERSION": sdk.version(),
        "CLAUDE_CONFIG_DIR": str(folders.link_user_folder(spec.folder)),
        "CLAUDE_ENV_FILE": _write(spec, "hide-keys.sh", before_each_command),
        "CLAUDE_CODE_TMPDIR": str(scratch),
        "TMPDIR": str(scratch),
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    return Launch([str(sdk.bundled_cli()), *_PROTOCOL, *switches, *flags], env, spec.cwd)


def _write(spec: SessionSpec, name: str, text: str) -> str:
    path = spec.folder / name
    path.write_text(text, encoding="utf-8")
    return str(path)
