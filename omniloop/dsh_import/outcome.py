"""What became of one route or session."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    """In a dry run, what would have become of it."""

    IMPORTED = "imported"
    PRESENT = "there already"
    SKIPPED = "skipped"


class Outcome(NamedTuple):
    """`remarks` say why it was skipped, or what of it was left out."""

    status: Status
    name: str
    remarks: Sequence[str] = ()
