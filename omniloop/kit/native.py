"""Holds small, pure helpers for translators."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any

from omniloop import v1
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
    old, new = ("/dev/null" if text is None else path for text in (before, after))
    lines = [*difflib.unified_diff(_lines(before), _lines(after), old, new)]
    if not lines and old != new:  # An empty file has come or gone.
        lines = [f"--- {old}\n", f"+++ {new}\n"]
    return Diff(
        path, "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)
    )


def _lines(text: str | None) -> list[str]:
    # Not `splitlines`, which also splits at characters that `patch` does not.
    *whole, last = (text or "").split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def edit_in(arguments: Json) -> str | list[tuple[str, str]]:
    """Returns `Approval.edit`, from the arguments that file tools commonly have."""
    match arguments:
        case {"content": str(content)}:
            return content
        case {"old_string": str(old), "new_string": str(new)} if not arguments.get("replace_all"):
            return [(old, new)]
        case {"edits": list(edits)}:
            pairs = (it for it in edits if isinstance(it, dict))
            return [(str(it.get("oldText", "")), str(it.get("newText", ""))) for it in pairs]
    return []


def searched_in(kind: v1.ToolKind.ValueType, arguments: object) -> list[str] | None:
    """Returns `ToolCallDone.paths` for a tool that searches the folder in its argument "path"."""
    if kind != v1.TOOL_KIND_SEARCH or not isinstance(arguments, dict):
        return None
    return [str(arguments.get("path") or ".")]
