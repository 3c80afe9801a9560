"""Lists the commands, skills and instruction files that Claude Code says it has loaded."""

import re
from pathlib import Path

from omniloop import v1
from omniloop.kit.native import Json

RESERVED = (
    *("reset", "new"),  # other names for /clear
    *("effort", "fast", "config", "settings"),  # change what a session fixes
    *("auto-mode-setup", "output-style"),  # rewrite settings files
    *("heapdump", "insights"),  # write outside the sandbox, the first with the key in it
    *("__remote-workflow", "workflow-launch-exec"),
)
MCP_PREFIX = "mcp__"
"""The commands for the prompts of a trusted workspace's MCP servers begin with this."""

_MCP_PROMPT = re.compile(r"(.+):(.+) \(MCP\)")


def by_name(listed: list[Json]) -> dict[str, Json]:
    """Returns the commands that a prompt may run, under each name that runs one."""
    # A workflow needs a tool that sessions do not get.
    named = {it["name"]: it for it in map(_as_typed, listed) if it.get("source") != "workflow"}
    aliases = {alias: it for it in named.values() for alias in it.get("aliases", ())}
    return named | {alias: it for alias, it in aliases.items() if alias not in named}


def _as_typed(command: Json) -> Json:
    """Claude Code lists an MCP server's prompt by a label, and this gives it its one-word name."""
    if label := _MCP_PROMPT.fullmatch(command["name"]):
        server = re.sub(r"[^\w-]", "_", label[1], flags=re.ASCII)
        return {**command, "name": f"{MCP_PREFIX}{server}__{label[2]}", "source": "project"}
    return command


def listing(commands: dict[str, Json], context_usage: Json) -> list[v1.Command]:
    """Describes the commands. Claude Code counts them all as skills, but a skill has a SKILL.md."""
    skills = {
        skill["name"]
        for skill in (context_usage.get("skills") or {}).get("skillFrontmatter", ())
        if Path(skill.get("path", "SKILL.md")).name.lower() == "skill.md"
    }
    return [
        v1.Command(
            name=name,
            description=command["description"].removesuffix(command.get("descriptionEnding", "")),
            scope=command.get("source", "builtin"),
            is_skill=command["name"] in skills,
            argument_hint=command.get("argumentHint", ""),
        )
        for name, command in commands.items()
    ]


def context_files(context_usage: Json) -> list[v1.ContextFile]:
    """Lists the instruction files. The user's are read through links, and get their real paths."""
    return [
        v1.ContextFile(path=str(Path(file["path"]).resolve()), scope="user")
        if file["type"] == "User"
        else v1.ContextFile(path=file["path"], scope=file["type"].lower())
        for file in context_usage.get("memoryFiles", ())
    ]
