"""Our own CODEX_HOME, and what it borrows from the user's.

Codex writes to its home, settings included, so it never gets the user's.
"""

import os
from contextlib import suppress
from pathlib import Path

LOGIN_FILE = "auth.json"

# Links, not copies: Codex renews a login in place, and the old token then stops working.
_LINKED = ("AGENTS.md", "AGENTS.override.md", LOGIN_FILE)


def users_home() -> Path:
    """Where the user's own `codex` keeps its settings."""
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def prepare(home: Path) -> None:
    """Links the user's instructions and login into `home`, whether or not they exist yet."""
    for name in _LINKED:
        link, target = home / name, users_home() / name
        with suppress(OSError):
            if link.readlink() == target:
                continue
        link.unlink(missing_ok=True)
        link.symlink_to(target)
