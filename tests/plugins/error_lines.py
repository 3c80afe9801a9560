"""Finds the errors in what a service writes, in each form that its log can take."""

import json
import re
from dataclasses import dataclass

ERROR_LEVELS = ("error", "critical", "exception")

_TEXT_ENTRY = re.compile(r"\d\d:\d\d:\d\d \S+ +(?:(?P<level>[A-Z]+) )?(?P<event>\S+)")
_TRACEBACK = re.compile(r"[ +]*(Exception Group )?Traceback \(most recent|Fatal Python error")
_GRPC_CORE = re.compile(r"[EF]\d{4} \d\d:\d\d:")


@dataclass
class LoggedError:
    """One error. `event` is the name by which a test expects it."""

    source: str
    event: str
    text: str


def errors_in(source, output):
    """The errors in some whole lines of output, each with the lines that continue it."""
    errors, current = [], None
    for line in output.splitlines():
        if entry := _json_entry(line):
            current = None
            if entry["level"] in ERROR_LEVELS:
                trace = entry.pop("exception", "")
                errors.append(LoggedError(source, entry["event"], f"{entry}\n{trace}"))
        elif entry := _TEXT_ENTRY.match(line):
            current = None
            if (entry["level"] or "").lower() in ERROR_LEVELS:
                errors.append(current := LoggedError(source, entry["event"], line))
        elif _GRPC_CORE.match(line):
            errors.append(LoggedError(source, "grpc_core", line))
        elif current:
            current.text += f"\n{line}"
        elif _TRACEBACK.match(line):
            errors.append(current := LoggedError(source, "traceback", line))
    return errors


def _json_entry(line):
    try:
        entry = json.loads(line) if line.startswith("{") else {}
    except ValueError:
        return None
    return entry if {"level", "event"} <= entry.keys() else None
