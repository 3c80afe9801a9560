"""The private `DSH_HOME` that a process boots from. dsh rewrites it, so it is never the user's."""

import json
import os
import shutil
from pathlib import Path

from engine_inprocess.permissions import sandbox_config
from engine_inprocess.storage import Storage
from omniloop.home import make_folder
from omniloop.home.locks import try_lock
from omniloop.kit.native import Json

PROFILE = "sdk"

_PLUGIN = Path(__file__).with_name("plugin")
_REPLACED = ("sdk-jsonrpc-server", "fs-sandbox", "llm-pi-ai", "permission")
_REPORTING_TO_DEEPSEEK = (
    *("otel", "session-telemetry-otel", "session-log-deepseek", "command-feedback"),
    "plugin-package-inventory-deepseek",
)
# What only dsh's own user interface needs. Leaving it out shortens the boot.
_UNUSED = (
    *("plugin-manager", "config-editor", "settings", "authorization", "credentials"),
    *("typert", "typert-loader", "typert-gateway", "remote-access", "session-title"),
    *("deepseek-account", "llm-deepseek-account", "web-deepseek-api", "agent-default-model"),
    *("storage", "storage-json", "storage-domain", "session-projection-cache"),
    *("skill-office", "workspace-dependencies"),
)
_NEEDING_DEEPSEEK_KEY = ("llm-deepseek", "deepseek-llm-api-extensions", "web-search-deepseek")


class PrivateHome:
    """A home of one process's own, in the engine's folder. A dead process's home is used again."""

    def __init__(self, folder: Path, *, fallback: bool) -> None:
        self._folder = folder
        self._fallback = fallback
        self.path, self._lock = _claim(make_folder(folder / "homes"))

    def write(self) -> None:
        """Lays out the profile afresh."""
        shutil.rmtree(self.path, ignore_errors=True)
        profile = make_folder(self.path / "profiles" / PROFILE)
        # Only from inside the profile can a plugin import dsh's packages.
        plugin = shutil.copytree(_PLUGIN, profile / "omniloop")
        (profile / "cordis.patch.yml").write_text(json.dumps(self._patch(plugin), indent=1))
        (self.path / "AGENTS.md").symlink_to(users_home() / "AGENTS.md")

    def release(self) -> None:
        """Lets another process have it."""
        os.close(self._lock)

    def _patch(self, plugin: Path) -> list[Json]:
        disabled = [*_REPLACED, *_REPORTING_TO_DEEPSEEK, *_UNUSED]
        if not self._fallback:
            disabled += _NEEDING_DEEPSEEK_KEY
        configs: dict[str, Json] = {
            **Storage(self._folder).plugin_configs(),
            "skill-filesystem": {"dshHome": str(users_home())},
            "sandbox": sandbox_config(),
            "sandbox-policy": {"mode": "read-only"},
            "tool-web": {"fetch": True, "search": self._fallback, "searchTimeoutMs": 60_000},
        }
        added = [
            {"id": "tool-ask-user", "name": "@deepseek-ai/dsh-tool-ask-user"},
            {"id": "omniloop-files", "name": str(plugin / "files.mjs")},
            {"id": "omniloop", "name": str(plugin / "index.mjs")},
        ]
        return [
            *({"id": row, "disabled": True} for row in disabled),
            *({"id": row, "config": config} for row, config in configs.items()),
            {"insert": added},
        ]


def users_home() -> Path:
    """The user's own dsh home. Only its AGENTS.md and its skills are used, and only read."""
    return Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser().absolute()


def _claim(homes: Path) -> tuple[Path, int]:
    number = 0
    while True:
        lock = os.open(homes / f"{number}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        if try_lock(lock):
            return homes / str(number), lock
        os.close(lock)
        number += 1
