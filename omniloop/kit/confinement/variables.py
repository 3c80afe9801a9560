"""Sets the variables that make ordinary tools work in a sandbox."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from omniloop.kit.confinement.inside.connections import PROXY_PORT
from omniloop.kit.environment import PROXY_VARIABLES

# pip, uv, Go's compiler, Deno, Composer and many more keep their caches under the first.
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "npm_config_devdir": "node-gyp",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CCACHE_DIR": "ccache",
    "CARGO_HOME": "cargo",
    "GOMODCACHE": "go-modules",
    "GOPATH": "go",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "UV_TOOL_DIR": "uv-tools",
}
_LEADING_OUT = (
    "SSH_AUTH_SOCK",
    "DBUS_SESSION_BUS_ADDRESS",
    "OMNILOOP_TOKEN",
    "OMNILOOP_ENGINE_TOKEN",
)
_NPM_REGISTRY = re.compile(
    r"""^\s*registry\s*=\s*["']?(https?://[^\s@"']+)["']?\s*$""", re.MULTILINE
)


def for_caches(cache: str) -> dict[str, str]:
    """Returns the variables that put tools' caches in a session's own folder."""
    variables = {name: os.path.join(cache, folder).rstrip("/") for name, folder in _CACHES.items()}
    variables["UV_LINK_MODE"] = "copy"  # No hard link can cross from one mount to another.
    variables["MAVEN_OPTS"] = (
        f"{os.environ.get('MAVEN_OPTS', '')} -Dmaven.repo.local={cache}/maven".strip()
    )
    users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isdir(browsers := f"{users_cache}/ms-playwright"):  # They are installed, not cached.
        variables["PLAYWRIGHT_BROWSERS_PATH"] = os.environ.get("PLAYWRIGHT_BROWSERS_PATH", browsers)
    return variables


def link_settings(cache: str) -> None:
    """Lets the tools whose whole home has moved into a new cache still find the user's settings."""
    for name, usual, file in (
        ("CARGO_HOME", "~/.cargo", "config.toml"),
        ("GRADLE_USER_HOME", "~/.gradle", "gradle.properties"),
    ):
        source = Path(os.environ.get(name) or os.path.expanduser(usual), file)
        if source.exists():
            (folder := Path(cache, _CACHES[name])).mkdir()
            (folder / file).symlink_to(source)


def for_hidden_npm_settings() -> dict[str, str]:
    """Keeps npm on the user's registry, although the file that names it is hidden for its token."""
    with suppress(OSError):
        text = Path("~/.npmrc").expanduser().read_text(encoding="utf-8-sig", errors="replace")
        if found := _NPM_REGISTRY.findall(text):
            return {"npm_config_registry": found[-1]}
    return {}


def confined(env: Mapping[str, str], has_own_network: bool) -> dict[str, str]:
    """Returns a command's variables without those that lead out, and with the sandbox's proxy."""
    dropped = (*_LEADING_OUT, *(PROXY_VARIABLES if has_own_network else ()))
    kept = {name: value for name, value in env.items() if name not in dropped}
    if has_own_network:
        for name in PROXY_VARIABLES:
            is_exemption = name.lower() == "no_proxy"
            kept[name] = (
                "localhost,127.0.0.1,::1,0.0.0.0"
                if is_exemption
                else f"http://127.0.0.1:{PROXY_PORT}"
            )
        kept["NODE_USE_ENV_PROXY"] = "1"
    return kept
