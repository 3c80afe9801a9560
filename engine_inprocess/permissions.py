"""Sets up dsh's own sandbox. On Linux it runs only a call that was approved for a wider mode."""

import sys

from omniloop.kit.native import Json
from omniloop.kit.sandbox import bubblewrap_command


def sandbox_config() -> Json:
    """Returns the settings of dsh's sandbox plugin.

    They rule out dsh's second choice, which is Landlock with all of /tmp left open.
    """
    own = {"runnerCommand": bubblewrap_command(), "runnerFailureSignatures": ["bwrap: "]}
    return own if sys.platform == "linux" else {}
