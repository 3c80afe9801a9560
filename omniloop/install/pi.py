"""Finds and installs Pi, the one engine that comes from npm."""

import os
import shutil
import subprocess
from pathlib import Path

from omniloop.errors import OmniloopError
from omniloop.install.environment import Progress, installing, run_installer, share_dir
from omniloop.install.programs import NODE, ensure

PI_PACKAGE = "@earendil-works/pi-coding-agent"
PI_VERSION = "1.10.0"

_CLI = Path("node_modules", PI_PACKAGE, "dist", "bundle", "cli.js")
_APIS = ("anthropic-messages", "openai-responses", "openai-completions", "bedrock-converse")


def find_pi() -> Path | None:
    """Returns the pinned Pi's `cli.js` if it is installed. Run it with `programs.find(NODE)`."""
    cli = _pi_dir() / _CLI
    return cli if cli.is_file() else None


def pi_compile_cache() -> Path:
    """Returns Node's cache of Pi's compiled code. A sandboxed Pi can read it, but not fill it."""
    return _pi_dir() / "compile-cache"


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


def _pi_dir() -> Path:
    # A folder per version: an upgrade leaves the files of a running service alone.
    return share_dir() / "pi" / PI_VERSION


def _fetch(node: Path, progress: Progress) -> Path:
    # The user's npm comes first, as it knows their registry. Failing that, Node brings one.
    path = os.pathsep.join([*os.get_exec_path(), str(node.resolve().parent)])
    npm = shutil.which("npm", path=path)
    if npm is None:
        raise OmniloopError("Pi comes from npm, which is not on PATH. Install npm and try again.")

    progress(f"Fetching Pi {PI_VERSION} from npm")
    # Built aside and then renamed, so that half an install is never found.
    staging = _pi_dir().with_name("incomplete")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    command = [npm, "install", "--prefix", str(staging), "--ignore-scripts", "--no-audit"]
    # npm may itself run on an older Node than the one we run Pi with.
    command += ["--no-fund", "--no-engine-strict", f"{PI_PACKAGE}@{PI_VERSION}"]
    run_installer("pi", command, {**os.environ, "PATH": path})
    if not (staging / _CLI).is_file():
        raise OmniloopError(f"Could not install pi: npm left no {staging / _CLI}.")
    shutil.rmtree(_pi_dir(), ignore_errors=True)
    staging.rename(_pi_dir())
    _precompile(node)
    return _pi_dir() / _CLI


def _precompile(node: Path) -> None:
    """Fills the cache. That only saves time, so a failure is left for the engine to report."""
    bundle = (_pi_dir() / _CLI).parent
    clients = [path for api in _APIS for path in bundle.glob(f"chunks/{api}*.js")]
    command: list[str | Path] = [
        node,
        *(f"--import={path.as_uri()}" for path in clients),
        bundle / "index.js",
    ]
    env = {"NODE_COMPILE_CACHE": str(pi_compile_cache())}
    subprocess.run(command, env=env, capture_output=True, check=False)
