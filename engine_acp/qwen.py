"""Sets Qwen Code up for one session."""

import json

from engine_acp.agent import Agent, Places, Start, instructions_of
from omniloop.install.acp_agents import QWEN_CODE
from omniloop.kit.driver import SessionSpec
from omniloop.kit.model_limits import context_window, output_limit
from omniloop.kit.native import Json
from omniloop.vocabulary import HOST_SERVER, Api

_AUTH_TYPES = {Api.ANTHROPIC_MESSAGES: "anthropic", Api.OPENAI_COMPLETIONS: "openai"}
# These wait for Qwen Code's own screens, change its mode, or go on after the turn.
_TOOLS_LEFT_OUT = (
    *("agent", "list_agents", "send_message", "ask_user_question", "enter_plan_mode"),
    *("exit_plan_mode", "get_goal", "update_goal", "enter_worktree", "exit_worktree"),
    *("cron_create", "cron_list", "cron_delete", "loop_wakeup", "monitor"),
    *("record_artifact", "report_findings"),
)


class QwenCode(Agent):
    """Each session has a home of its own, and reads none of the user's settings."""

    release = QWEN_CODE
    fallback = "$OPENAI_API_KEY, $OPENAI_BASE_URL and $OPENAI_MODEL"
    login_variables = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL")
    reserved_commands = (
        *("approval-mode", "auth", "branch", "cd", "config", "directory", "fork", "goal", "loop"),
        *("permissions", "plan", "restore", "resume", "rewind"),
    )
    padding = b":\n"  # Its client for Anthropic's API sees an event only once more has come.

    @property
    def apis(self) -> list[Api]:
        return list(_AUTH_TYPES)

    def lacks_login(self) -> bool:
        return not self._has_login_variable()

    def model_option(self, spec: SessionSpec) -> str:
        return ""

    def start(self, spec: SessionSpec, places: Places) -> Start:
        # It loads a workspace's settings only if it trusts that. It takes MCP servers and
        # instruction files if it trusts the folder that it was started in, so that is one of ours.
        trust = {str(spec.cwd): "TRUST_FOLDER" if spec.trust_workspace else "DO_NOT_TRUST"}
        trust[str(places.setup)] = "TRUST_FOLDER"
        env = {
            "QWEN_HOME": str(places.state),
            "QWEN_CODE_NO_RELAUNCH": "true",
            "QWEN_CODE_LEGACY_MCP_BLOCKING": "1",  # Or a first prompt could lack the added tools.
            "QWEN_USAGE_STATISTICS_ENABLED": "false",
        }
        for name, content in (("SYSTEM_SETTINGS", _settings(spec)), ("TRUSTED_FOLDERS", trust)):
            (file := places.setup / f"{name.lower()}.json").write_text(json.dumps(content))
            env[f"QWEN_CODE_{name}_PATH"] = str(file)
        kind = _AUTH_TYPES[Api(spec.route.api)] if spec.route else "openai"
        if spec.route:
            env[f"{kind.upper()}_BASE_URL"] = spec.route.base_url
            env[f"{kind.upper()}_API_KEY"] = spec.route.api_key
        if spec.model:
            env[f"{kind.upper()}_MODEL"] = spec.model
        arguments = [f"--auth-type={kind}", "--approval-mode=default"]
        if instructions := instructions_of(spec):
            arguments.append(f"--append-system-prompt={instructions}")
        return Start(arguments, env, cwd=places.setup)


def _settings(spec: SessionSpec) -> Json:
    generation: Json = {}
    if window := context_window(spec):
        generation["contextWindowSize"] = window
    if limit := output_limit(spec):
        generation["samplingParams"] = {"max_tokens": limit}
    if not spec.model_description or spec.model_description.images:
        generation["modalities"] = {"image": True}
    # These would fetch from outside the commands' sandbox.
    fetching = ("web_fetch", "web_search") if spec.tool_sandbox else ()
    servers = [HOST_SERVER, *(tool.server for tool in spec.tools)]
    untrusted = {"disableAllHooks": True, "mcp": {"allowed": servers}}
    return ({} if spec.trust_workspace else untrusted) | {
        "general": {"enableAutoUpdate": False},
        "security": {"folderTrust": {"enabled": True}},
        "context": {"includeDirectories": list(map(str, spec.add_dirs))},
        "model": {"generationConfig": generation},
        "tools": {
            "disabled": [*_TOOLS_LEFT_OUT, *fetching],
            "toolSearch": {"enabled": False},
            "shell": {"enableInteractiveShell": False},
        },
        # Each of these would call the model unasked.
        "memory": dict.fromkeys(
            ("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False
        ),
        "ui": {"enableFollowupSuggestions": False},
    }
