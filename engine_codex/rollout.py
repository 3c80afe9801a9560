"""Follows a thread's rollout: the file in which Codex records what the model said and was told.

Notifications leave out a call's name and arguments, every call that Codex refused, and the end of
each reply. Codex can send those only for a thread that was never resumed, but the rollout has them.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from omniloop.kit.native import Json

_TOOL_KEYS = ("type", "name", "description", "inputSchema")


class Rollout:
    """Reads the records that were added since the last read."""

    def __init__(self, path: Path, *, skip_existing: bool) -> None:
        self._path = path
        self._offset = path.stat().st_size if skip_existing and path.exists() else 0

    def read(self) -> list[Json]:
        """Returns each new record's payload, with a "type". No file exists until the first turn."""
        try:
            if self._path.stat().st_size == self._offset:
                return []
            with self._path.open("rb") as file:
                file.seek(self._offset)
                *lines, partial = file.read().split(b"\n")
                self._offset = file.tell() - len(partial)
        except OSError:
            return []
        records = []
        for line in lines:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                record = json.loads(line)
                records.append({"type": record["type"], **record["payload"]})
        return records


def replace_tools(path: Path, tools: list[Json]) -> None:
    """Gives a thread that is not loaded other tools. It blocks.

    Codex takes tools only as a thread starts, and reads them back from the rollout's first record.
    """
    with suppress(FileNotFoundError, ValueError, LookupError), path.open("rb") as old:
        first = json.loads(old.readline())
        stored = first["payload"].get("dynamic_tools") or []
        if [{key: it.get(key) for key in _TOOL_KEYS} for it in stored] == tools:
            return
        first["payload"]["dynamic_tools"] = tools
        with (draft := path.with_suffix(".draft")).open("wb") as new:
            new.write(json.dumps(first, separators=(",", ":")).encode() + b"\n")
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())
        shutil.copymode(path, draft)
        draft.replace(path)
