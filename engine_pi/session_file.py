"""Makes, checks and copies Pi's session file. It has a header line, then a line for each entry."""

import json
from datetime import UTC, datetime
from pathlib import Path

from omniloop.kit.driver import NativeStateLostError, SessionSpec

NAME = "session.jsonl"
"""The file has this name in each session's folder, so this is every session's `native_ref`."""

_FORMAT_VERSION = 3


def path_of(spec: SessionSpec) -> Path:
    """Returns the path of the session's file, whether or not it exists."""
    return spec.folder.resolve() / NAME


def create(spec: SessionSpec) -> None:
    """Starts an empty conversation. A sandboxed Pi may write to the file but cannot make it."""
    path_of(spec).write_bytes(_header(spec))


def require(spec: SessionSpec, *, entries: bool = True) -> None:
    """Raises if the file is missing or empty, since Pi would start afresh and say nothing."""
    try:
        with path_of(spec).open("rb") as lines:
            has_header = _entry(lines.readline()).get("type") == "session"
            intact = has_header and (not entries or bool(lines.read(1)))
    except FileNotFoundError:
        intact = False
    if not intact:
        raise NativeStateLostError(f"Pi's session file {path_of(spec)} is missing or damaged.")


def fork(spec: SessionSpec, checkpoint: str, new: SessionSpec) -> None:
    """Copies the entries up to the one with this id. Pi only appends, so it may be running."""
    require(spec)
    with path_of(spec).open("rb") as lines, path_of(new).open("wb") as copy:
        lines.readline()
        copy.write(_header(new))
        for line in lines:
            copy.write(line)
            if checkpoint.encode() in line and _entry(line).get("id") == checkpoint:
                return
    path_of(new).unlink()
    raise NativeStateLostError(f"Pi's session file {path_of(spec)} no longer holds that turn.")


def _header(spec: SessionSpec) -> bytes:
    header = {
        "type": "session",
        "version": _FORMAT_VERSION,
        "id": spec.id,
        "timestamp": datetime.now(UTC).isoformat(),
        "cwd": str(spec.cwd),
    }
    return json.dumps(header).encode() + b"\n"


def _entry(line: bytes) -> dict[str, object]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}
