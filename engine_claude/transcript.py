"""Reads and copies the files in which Claude Code records a session, to resume it later."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine_claude.folders import PROJECT_NAME, config_folder
from omniloop.kit.driver import NativeStateLostError
from omniloop.kit.native import Json

_TURN_OPENERS = ("queue-operation", "user", "assistant")


@dataclass(frozen=True)
class Transcript:
    """A transcript is a file of JSON lines, and a folder for subagents and long tool results."""

    session_folder: Path
    session_id: str

    @property
    def path(self) -> Path:
        return self._side_folder.with_suffix(".jsonl")

    @property
    def _side_folder(self) -> Path:
        return config_folder(self.session_folder) / "projects" / PROJECT_NAME / self.session_id

    def lost(self) -> NativeStateLostError:
        """Returns the error to raise when the transcript is not whole."""
        return NativeStateLostError(f"{self.path} is missing, or lacks its beginning.")

    def is_whole(self) -> bool:
        """Says whether the file has the conversation's beginning.

        If the file is deleted, a running Claude Code starts a new one, and would resume from that.
        """
        first = next((entry for entry in _entries(self.path) if "parentUuid" in entry), None)
        return first is not None and first["parentUuid"] is None

    def copy_to(self, copy: "Transcript", checkpoint: str) -> None:
        """Copies the transcript through the turn whose last message has the id `checkpoint`.

        The SDK's `fork_session` renumbers messages, which would void the inherited checkpoints.
        """
        if not self.is_whole():
            raise self.lost()
        copy.path.parent.mkdir(parents=True, exist_ok=True)
        reached = False
        with copy.path.open("w", encoding="utf-8") as file:
            for entry in _entries(self.path):
                if reached and entry.get("type") in _TURN_OPENERS:
                    break
                reached = reached or entry.get("uuid") == checkpoint
                if "sessionId" in entry:
                    entry["sessionId"] = copy.session_id
                # Claude Code searches the raw bytes, so the spacing must be its own.
                print(json.dumps(entry, separators=(",", ":")), file=file)
        if not reached:
            raise NativeStateLostError(f"{self.path} no longer holds that turn.")
        if self._side_folder.is_dir():
            shutil.copytree(self._side_folder, copy._side_folder, symlinks=True)

    def subagent_replies(self, task_id: str) -> list[Json]:
        """Returns the last record of each of a subagent's replies. Only that has its true usage."""
        path = self._side_folder / "subagents" / f"agent-{task_id}.jsonl"
        replies = (entry["message"] for entry in _entries(path) if entry.get("type") == "assistant")
        return list({reply["id"]: reply for reply in replies}.values())


def _entries(path: Path) -> Iterator[Json]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            try:
                entry = json.loads(line)
            except ValueError:  # still being written, or torn by a crash
                continue
            if isinstance(entry, dict):
                yield entry
