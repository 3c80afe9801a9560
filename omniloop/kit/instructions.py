"""For an agent that stores its first instructions, and ignores the ones that it is resumed with."""

import hashlib
from contextlib import suppress

from omniloop.kit.driver import SessionSpec

_FILE = "instruction-digests"


class ToldInstructions:
    """Remembers what a session's agent has been told. With no record, nothing is known."""

    def __init__(self, spec: SessionSpec) -> None:
        briefing = spec.tool_sandbox.briefing if spec.tool_sandbox else ""
        self.text = f"{briefing}\n\n{spec.instructions}".strip()
        """What it should be told now."""
        self._parts = {
            "description of your sandbox": briefing,
            "instructions from your host": spec.instructions,
        }
        self._digest = "-".join(map(_digest, self._parts.values()))
        self._file = spec.folder / _FILE
        self._first = self._latest = self._digest if spec.native_ref is None else ""
        if spec.native_ref is None:
            self.note()
        with suppress(FileNotFoundError):
            self._first, _, self._latest = self._file.read_text(encoding="ascii").partition(" ")

    @property
    def is_first(self) -> bool:
        """Whether the conversation began with this text."""
        return self._first == self._digest

    @property
    def news(self) -> str:
        """Words that give the agent each part that has changed since the last was noted."""
        known = self._latest.split("-") if self._latest else ["", ""]
        return "\n\n".join(
            f"This replaces any earlier {name}:\n\n{text or '(none)'}"
            for (name, text), digest in zip(self._parts.items(), known, strict=False)
            if _digest(text) != digest
        )

    def note(self) -> None:
        """Notes that the agent has this text."""
        if self._latest != self._digest:
            self._first = ""  # A fork may end before or after the change.
        self._latest = self._digest
        self._file.write_text(f"{self._first} {self._latest}", encoding="ascii")


def inherit_told_instructions(parent: SessionSpec, fork: SessionSpec) -> None:
    """Gives a fork its parent's record, as far as that holds at every turn."""
    with suppress(FileNotFoundError):
        first, _, _ = (parent.folder / _FILE).read_text(encoding="ascii").partition(" ")
        (fork.folder / _FILE).write_text(f"{first} {first}", encoding="ascii")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
