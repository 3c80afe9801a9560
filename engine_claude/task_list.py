"""Reads Claude Code's to-do list. Its task tools each report one item, and the files have all."""

import json
from contextlib import suppress
from pathlib import Path

from engine_claude.folders import config_folder
from omniloop.kit.native import Json
from omniloop.kit.reports import Plan


class TaskList:
    """One session's list, which its subagents share."""

    def __init__(self, session_folder: Path) -> None:
        self._folder = config_folder(session_folder) / "tasks"
        self._reported: Plan | None = None

    def after(self, message: Json) -> list[Plan]:
        """Returns the list, if this message is the result of a call that has changed it."""
        match message.get("tool_use_result"):
            case {"task": {"subject": _}} | {"taskId": _}:
                earlier, self._reported = self._reported, self._read()
                return [self._reported] if self._reported != earlier else []
        return []

    def _read(self) -> Plan:
        tasks = []
        for path in self._folder.glob("*/*.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):  # It is being written.
                task = json.loads(path.read_bytes())
                tasks.append((int(task["id"]), str(task["subject"]), str(task["status"])))
        return Plan([(subject, status) for _, subject, status in sorted(tasks)])
