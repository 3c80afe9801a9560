"""Installs the ACP agents that omniloop is tested with."""

import platform
import shlex
import sys
from pathlib import Path

from omniloop.install.environment import Progress, installing
from omniloop.install.npm import Release
from omniloop.install.programs import NODE, RIPGREP, bin_dir, ensure

# The baseline build also runs on a processor with no AVX2.
_PROCESSOR = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64-baseline"

OPENCODE = Release(
    "opencode", "OpenCode", f"opencode-{sys.platform}-{_PROCESSOR}", "1.19.5", "bin/opencode"
)
QWEN_CODE = Release("qwen-code", "Qwen Code", "@qwen-code/qwen-code", "0.24.4", "cli.js")

ACP_AGENTS = {
    OPENCODE.name: (OPENCODE, ["opencode", "acp"]),
    QWEN_CODE.name: (QWEN_CODE, ["qwen", "--acp"]),
}
"""Each has its release, and the value of `acp` that runs it."""


def install_acp_agent(name: str, progress: Progress) -> None:
    """Fetches the agent, and puts its command where the service looks first."""
    release, (command, *_) = ACP_AGENTS[name]
    node = ensure(NODE, progress)
    words = [node, release.program]
    if release is OPENCODE:
        ensure(RIPGREP, progress)  # It would download one, which its sandbox does not allow.
        words = [release.program]
    with installing(name, progress):
        if not release.program.is_file():
            release.fetch(node, progress)
        _write_command(bin_dir() / command, words)


def _write_command(path: Path, words: list[Path]) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n', encoding="utf-8")
    draft.chmod(0o755)
    draft.replace(path)
