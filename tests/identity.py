"""Runs a command as root or as an ordinary user, whichever of the two runs the tests.

The other one is made with a user namespace. The command gets that user id and its capabilities,
or none, while it can still read this checkout and this Python, wherever they are.
"""

import os

IDENTITIES = ("root", "user")
OWN_IDENTITY = "root" if os.geteuid() == 0 else "user"


def become(identity):
    """The words to put before the command."""
    if identity == OWN_IDENTITY:
        return []
    number = 0 if identity == "root" else 1000
    return ["unshare", f"--map-user={number}", f"--map-group={number}"]
