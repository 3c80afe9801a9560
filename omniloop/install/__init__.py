"""Finds and fetches what the engines need beyond Python packages, or says how to get it.

Whatever is fetched goes inside this Python environment, so that services in separate environments
can be upgraded apart, and deleting an environment leaves nothing behind.
"""

from omniloop.install.environment import Progress
from omniloop.install.hints import cli_command, extra_command
from omniloop.install.pi import PI_VERSION, find_pi, install_pi
from omniloop.install.programs import install_sandbox_tools

__all__ = [
    "PI_VERSION",
    "Progress",
    "cli_command",
    "extra_command",
    "find_pi",
    "install_pi",
    "install_sandbox_tools",
]
