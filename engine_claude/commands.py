"""The commands, skills and instruction files that Claude Code says it has loaded."""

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


def commands(server_info: Json, context_usage: Json) -> list[v1.Command]:
    """Claude Code lists commands among its skills, but only a skill has a SKILL.md."""
    skills = {
        skill["name"]
        for skill in (context_usage.get("skills") or {}).get("skillFrontmatter", ())
        if Path(skill.get("path", "SKILL.md")).name.lower() == "skill.md"
    }
    return [
        v1.Command(
            name=command["name"],
            description=command["description"].removesuffix(command.get("descriptionEnding", "")),
            scope=command.get("source", "builtin"),
            is_skill=command["name"] in skills,
            argument_hint=command.get("argumentHint", ""),
        )
        for command in server_info["commands"]
        if command.get("source") != "workflow"  # it needs a tool that sessions do not get
    ]


def context_files(context_usage: Json) -> list[v1.ContextFile]:
    """The user's are reached through links, and are named by where they really are."""
    return [
        v1.ContextFile(path=str(Path(file["path"]).resolve()), scope="user")
        if file["type"] == "User"
        else v1.ContextFile(path=file["path"], scope=file["type"].lower())
        for file in context_usage.get("memoryFiles", ())
    ]
