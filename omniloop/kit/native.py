"""Holds small, pure helpers for translators."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any

from omniloop.kit.reports import Diff, Native, Report

Json = dict[str, Any]

_NO_NEWLINE = "\n\\ No newline at end of file\n"


def translated(translate: Callable[[Json], Iterable[Report]], message: Json) -> list[Report]:
    """Runs a translator. A message of a shape that it does not expect is passed on as it is."""
    try:
        return list(translate(message))
    except (AttributeError, LookupError, TypeError, ValueError):
        return [Native("untranslatable", message)]


def diff_of(path: str, before: str | None, after: str | None) -> Diff:
    """Returns the change between two texts. None stands for no file."""
    lines = difflib.unified_diff(
        _lines(before),
        _lines(after),
        "/dev/null" if before is None else path,
        "/dev/null" if after is None else path,
    )
    return Diff(
        path, "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)
    )


def _lines(text: str | None) -> list[str]:
    # Not `splitlines`, which also splits at characters that `patch` does not.
    *whole, last = (text or "").split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])
