"""Lists what Pi reads only as it starts. A spare session is good until any of it changes."""

import json
import os
from pathlib import Path

_INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_IN_AGENT_DIR = (
    *("settings.json", "auth.json", "models.json", "models-store.json", "mcp.json"),
    *("SYSTEM.md", "APPEND_SYSTEM.md", "extensions", "skills", "prompts", *_INSTRUCTIONS),
)
_SETTINGS_THAT_NAME_FILES = ("packages", "extensions", "skills", "prompts")


def agent_folder() -> Path:
    """Returns the folder of the user's own settings for Pi. It may be relative to a workspace."""
    chosen = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    return Path(os.path.expanduser(chosen))  # noqa: PTH111 (Path's raises for "~nobody")


def files(cwd: Path) -> list[Path] | None:
    """Lists them for an untrusted workspace, or returns None if the user's setup may add more."""
    agent_dir = cwd / agent_folder()
    if _reaches_further(agent_dir):
        return None
    return [
        *(agent_dir / name for name in _IN_AGENT_DIR),
        *(folder / name for folder in (cwd, *cwd.parents) for name in _INSTRUCTIONS),
        *(folder / ".agents/skills" for folder in (cwd, *cwd.parents, Path.home())),
        *(cwd / ".pi" / name for name in ("skills", "prompts")),
    ]


def _reaches_further(agent_dir: Path) -> bool:
    if any(agent_dir.glob("extensions/*")) or os.path.lexists(agent_dir / "mcp.json"):
        return True
    try:
        settings = json.loads((agent_dir / "settings.json").read_bytes().strip() or b"{}")
        return any(settings.get(key) for key in _SETTINGS_THAT_NAME_FILES)
    except FileNotFoundError:
        return False
    except (OSError, ValueError, AttributeError):
        return True
