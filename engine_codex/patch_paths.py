"""A hook that Codex runs before each patch and command. It spells a patch's paths as Codex needs.

Codex compares a patch's paths with the workspace letter by letter, and so refuses one that reaches
the workspace through a symbolic link. The hook puts the real folder in its place. It grants
nothing: Codex still checks the new path, and still applies the patch inside its sandbox.

It runs as a script of its own, so it imports only from the standard library.
"""

import json
import os.path
import re
import shlex
import sys

# A model with no patch tool runs `apply_patch` as a shell command.
_PATCH = re.compile(r"\s*(?:\*\*\* Begin Patch|(?:cd (?P<folder>\S+) && )?apply_patch\b)")
_PATH_LINE = re.compile(r"^(\*\*\* (?:(?:Add|Update|Delete) File|Move to): )(/.*)$", re.MULTILINE)


def with_real_paths(command: str, cwd: str) -> str:
    """Returns a patch with the real spelling of each absolute path that leads into `cwd`."""

    def real(folder: str) -> str:
        resolved = os.path.realpath(folder)
        return resolved if os.path.commonpath([cwd, resolved]) == cwd else folder

    def respell(line: re.Match[str]) -> str:
        # The last part stays, since deleting a link must not delete what it points to.
        folder, name = os.path.split(line[2])
        return f"{line[1]}{real(folder).rstrip('/')}/{name}"

    if not (patch := _PATCH.match(command)):
        return command
    if (start := patch["folder"]) and start.startswith("/") and real(start) != start:
        command = command.replace(start, shlex.quote(real(start)), 1)
    return _PATH_LINE.sub(respell, command)


def main() -> None:
    """Reads a `PreToolUse` event, and answers only if it has a change to make."""
    event = json.load(sys.stdin.buffer)
    command = event["tool_input"]["command"]
    if (respelled := with_real_paths(command, event["cwd"])) != command:
        # Codex takes a new input only with "allow", which skips no check and no approval.
        answer = {"permissionDecision": "allow", "updatedInput": {"command": respelled}}
        json.dump({"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}, sys.stdout)


if __name__ == "__main__":
    main()
