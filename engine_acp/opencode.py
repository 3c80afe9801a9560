"""Sets OpenCode up for one session."""

import json
import os
import re
from pathlib import Path

from engine_acp.agent import Agent, Places, Start, instructions_of
from omniloop.failures import Code
from omniloop.install.acp_agents import OPENCODE
from omniloop.kit import git
from omniloop.kit.driver import EngineError, SessionSpec
from omniloop.kit.model_limits import context_window, output_limit
from omniloop.kit.native import Json
from omniloop.limits import MAX_TOOL_SECONDS, MIB
from omniloop.vocabulary import Api

# For each API: the package that is built into OpenCode, and what its URL must end with.
_CLIENTS = {
    Api.ANTHROPIC_MESSAGES: ("@ai-sdk/anthropic", "/v1"),
    Api.OPENAI_RESPONSES: ("@ai-sdk/openai", ""),
    Api.OPENAI_COMPLETIONS: ("@ai-sdk/openai-compatible", ""),
}
# A key can also be spelled with escapes.
_PLUGIN_KEY = re.compile(rb"plugin|\\u")
_SWITCHED_OFF = ("MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "SHARE")


class OpenCode(Agent):
    """Each session has a database of its own. Of the user's own files, it gets only the login."""

    release = OPENCODE
    fallback = "OpenCode's own login, or a key such as $ANTHROPIC_API_KEY"
    login_variables = tuple(
        f"{name}_API_KEY" for name in ("ANTHROPIC", "OPENAI", "OPENROUTER", "DEEPSEEK", "OPENCODE")
    )

    @property
    def apis(self) -> list[Api]:
        return list(_CLIENTS)

    def lacks_login(self) -> bool:
        """With no login, OpenCode would send the work to its maker's free models, unasked."""
        return not (_login_file().exists() or self._has_login_variable())

    def model_option(self, spec: SessionSpec) -> str:
        return f"omniloop/{spec.model}" if spec.route else spec.model

    def start(self, spec: SessionSpec, places: Places) -> Start:
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _SWITCHED_OFF}
        for kind in ("config", "data", "state", "cache"):
            env[f"XDG_{kind.upper()}_HOME"] = str(places.state / kind)
        (instructions := places.setup / "instructions.md").write_text(
            instructions_of(spec), "utf-8"
        )
        files = [instructions]
        if not spec.trust_workspace:  # This also leaves the workspace's instructions out.
            _refuse_plugins(spec.cwd)
            env |= {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_PURE": "1"}
            files[:0] = _instruction_files(spec.cwd)
        config = _config(spec) | {"instructions": list(map(str, files))}
        # It would expand these in any string, and so read a variable or a file.
        text = json.dumps(config).replace("{env:", "\\u007benv:").replace("{file:", "\\u007bfile:")
        env["OPENCODE_CONFIG_CONTENT"] = text
        if spec.route or not _login_file().exists():
            return Start(env=env)
        (link := places.state / "data/opencode/auth.json").parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(_login_file())
        return Start(env=env, readable=[_login_file()])


def _config(spec: SessionSpec) -> Json:
    # ACP shows nothing of a subagent, not even its requests for permission.
    permission = {"*": "ask", "external_directory": "allow", "task": "deny", "question": "deny"}
    if spec.tool_sandbox:  # These would fetch from outside the commands' sandbox.
        permission |= dict.fromkeys(("webfetch", "websearch", "codesearch"), "deny")
    config: Json = {
        "permission": permission,
        "agent": {"title": {"disable": True}},
        "experimental": {"mcp_timeout": MAX_TOOL_SECONDS * 1000},
        # The kit takes the snapshots. The others would run programs outside that sandbox.
        **dict.fromkeys(("snapshot", "lsp", "formatter"), False),
    }
    if not spec.route:
        return config
    package, ending = _CLIENTS[Api(spec.route.api)]
    has_images = not spec.model_description or spec.model_description.images
    model: Json = {"modalities": {"input": ["text", *["image"] * has_images], "output": ["text"]}}
    if window := context_window(spec):
        model["limit"] = {"context": window, "output": output_limit(spec)}
    options = {"baseURL": spec.route.base_url + ending, "apiKey": spec.route.api_key}
    return config | {
        "model": f"omniloop/{spec.model}",
        "enabled_providers": ["omniloop"],
        "provider": {
            "omniloop": {"npm": package, "options": options, "models": {spec.model: model}}
        },
    }


def _refuse_plugins(cwd: Path) -> None:
    """OpenCode runs a workspace's plugins whatever it is told."""
    folders = git.folders_up_to_root(cwd) if git.checkout_root(cwd) else [cwd, *cwd.parents]
    for folder in (it for it in folders if it != Path.home()):
        own = folder / ".opencode"
        configs = (
            at / name for at in (folder, own) for name in ("opencode.json", "opencode.jsonc")
        )
        for found in (*own.glob("plugin*/*.[jt]s"), *filter(_may_name_plugins, configs)):
            message = f"OpenCode would run the plugins in {found}, so it needs trust_workspace."
            raise EngineError(Code.INVALID_REQUEST, message)


def _may_name_plugins(config: Path) -> bool:
    if not config.is_file():
        return False
    return config.stat().st_size > MIB or bool(_PLUGIN_KEY.search(config.read_bytes()))


def _instruction_files(cwd: Path) -> list[Path]:
    """Like OpenCode, this takes the first of the two names that any folder has."""
    folders = git.folders_up_to_root(cwd)[::-1]
    names = ("AGENTS.md", "CLAUDE.md")
    found = ([it / name for it in folders if (it / name).is_file()] for name in names)
    return next(filter(None, found), [])


def _login_file() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    return Path(data, "opencode", "auth.json")
