"""Lists what Pi loaded for a session: commands, skills and instruction files."""

from pathlib import Path

from omniloop import v1
from omniloop.kit.native import Json

PREPARE = "omniloop-prepare"
"""This command of our extension carries what Pi's own prompt has no field for."""

RESERVED = (PREPARE, "mcp", "llama")
"""The last two would rewrite the user's own settings.

Commands such as `/new` and `/login` belong to Pi's terminal interface. Over RPC they are only text.
"""


def usable(listed: list[Json]) -> list[v1.Command]:
    """Returns the entries of Pi's `get_commands` that a prompt may use."""
    return [_command(entry) for entry in listed if entry["name"] not in RESERVED]


def _command(listed: Json) -> v1.Command:
    source = listed["sourceInfo"]
    if not Path(source["path"]).is_absolute():
        scope = "builtin"
    else:
        # Those that we name on the command line, from an untrusted workspace, are "temporary".
        scope = "user" if source["scope"] == "user" else "project"
    return v1.Command(
        name=listed["name"],
        description=listed.get("description", ""),
        scope=scope,
        is_skill=listed["source"] == "skill",
    )


def context_files(ready: Json) -> list[v1.ContextFile]:
    """Returns the instruction files that the running Pi says it read."""
    users = Path(ready["agentDir"])
    return [
        v1.ContextFile(path=path, scope="user" if Path(path).parent == users else "project")
        for path in ready["contextFiles"]
    ]
