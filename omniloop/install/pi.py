"""Finds and installs Pi."""

import subprocess
from pathlib import Path

from omniloop.install.environment import Progress, installing
from omniloop.install.npm import Release
from omniloop.install.programs import NODE, ensure

PI_PACKAGE = "@earendil-works/pi-coding-agent"
PI_VERSION = "1.10.0"

_PI = Release("pi", "Pi", PI_PACKAGE, PI_VERSION, "dist/bundle/cli.js")
_APIS = ("anthropic-messages", "openai-responses", "openai-completions", "bedrock-converse")


def find_pi() -> Path | None:
    """Returns the pinned Pi's `cli.js` if it is installed. Run it with `programs.find(NODE)`."""
    return _PI.program if _PI.program.is_file() else None


def pi_compile_cache() -> Path:
    """Returns Node's cache of Pi's compiled code. A sandboxed Pi can read it, but not fill it."""
    return _PI.folder / "compile-cache"


def install_pi(progress: Progress) -> Path:
    """Installs Pi and a Node that runs it, and returns `cli.js`.

    Safe to repeat, to interrupt, and to call from several processes at once.
    """
    node = ensure(NODE, progress)
    if found := find_pi():
        return found
    with installing("pi", progress):
        # Whoever held the lock before us may have installed it.
        return find_pi() or _fetch(node, progress)


def _fetch(node: Path, progress: Progress) -> Path:
    _PI.fetch(node, progress)
    _precompile(node)
    return _PI.program


def _precompile(node: Path) -> None:
    """Fills the cache. That only saves time, so a failure is left for the engine to report."""
    bundle = _PI.program.parent
    clients = [path for api in _APIS for path in bundle.glob(f"chunks/{api}*.js")]
    command: list[str | Path] = [
        node,
        *(f"--import={path.as_uri()}" for path in clients),
        bundle / "index.js",
    ]
    env = {"NODE_COMPILE_CACHE": str(pi_compile_cache())}
    subprocess.run(command, env=env, capture_output=True, check=False)
