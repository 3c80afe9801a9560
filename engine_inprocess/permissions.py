"""Sets up what confines dsh's shell. The plugin's `files.mjs` confines its file tools."""

import asyncio
import sys

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.sandbox import bubblewrap_command, bubblewrap_problem

BACKEND = "bubblewrap" if sys.platform == "linux" else "Seatbelt"


def sandbox_config() -> Json:
    """Returns the settings of dsh's sandbox plugin.

    They rule out dsh's second choice, which is Landlock with all of /tmp left open.
    """
    if BACKEND != "bubblewrap":
        return {}
    return {"runnerCommand": bubblewrap_command(), "runnerFailureSignatures": ["bwrap: "]}


async def sandbox_problem() -> v1.Problem | None:
    """Says why the shell cannot be confined on this machine, if it cannot."""
    if BACKEND != "bubblewrap":
        return None
    if problem := await asyncio.to_thread(bubblewrap_problem):
        problem.message = f"dsh confines its shell with bubblewrap, but {problem.message}"
    return problem
