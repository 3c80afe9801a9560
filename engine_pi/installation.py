"""Finds the installed Pi, and says how to run our scripts with it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from omniloop.install import find_pi, programs
from omniloop.install.pi import pi_compile_cache
from omniloop.kit.environment import child_environment

_SCRIPTS = Path(__file__).with_name("js")


@dataclass(frozen=True)
class Installation:
    """A Pi package and a Node that runs it."""

    node: Path
    package: Path
    version: str

    @classmethod
    def find(cls) -> Self | None:
        """Returns None if either is missing. It starts a process, so call it in a thread."""
        cli, node = find_pi(), programs.find(programs.NODE)
        if cli is None or node is None:
            return None
        package = cli.parents[2]
        version = json.loads((package / "package.json").read_bytes())["version"]
        return cls(node, package, version)

    def command(self, script: str) -> list[str]:
        """Returns the command that runs a script of the `js` folder."""
        return [str(self.node), "--no-warnings", str(_SCRIPTS / script), str(self.package)]

    def environment(self) -> dict[str, str]:
        """Returns the environment for such a script. Pi's tools inherit it."""
        return {
            **child_environment(["PI_CODING_AGENT_DIR"]),
            "OMNILOOP_COMPILE_CACHE": str(pi_compile_cache()),
            "PI_OFFLINE": "1",
            "PI_TELEMETRY": "0",
        }
