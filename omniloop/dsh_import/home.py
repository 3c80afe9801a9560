"""The session logs in a dsh home, and the engine that each is bound to."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec
import zstandard

from omniloop.errors import OmniloopError
from omniloop.home import read_text
from omniloop.limits import MAX_ATTACHMENT_BYTES, MAX_NATIVE_LINE_BYTES, MIB

NEWEST_FORMAT = 4

_ENGINES = ("in-process", "claude-code", "codex", "pi")
_LOG_NAME = re.compile(r"session(?:\.v([1-9]\d*))?\.jsonl(?:\.zstd)?")
_RECORD_SUFFIX = ".loop-engine.json"
_DIGEST = re.compile(r"sha256:([0-9a-f]{64})")


class Header(msgspec.Struct, rename="camel"):
    """The first line of a log."""

    id: str
    version: int
    created_at: int
    cwd: str = ""
    parent_session: str = ""
    origin: str = ""


@dataclass(frozen=True)
class Log:
    """One session's file."""

    home: Path
    path: Path
    header: Header

    def events(self) -> Iterator[dict[str, Any]]:
        """All that follows the header."""
        entries = _entries(self.path)
        next(entries)
        return entries

    def engine(self) -> str:
        """The engine that the session's record names. With no record, that is dsh's own loop."""
        # An upgrade of dsh writes the log anew, and leaves the record beside the older one.
        beside = _newest_first(self.path.parent, _RECORD_SUFFIX)
        name = quote(self.header.id, safe="!*'()")
        for path in (*beside, self.home / "loop-engine" / f"{name}.json"):
            if path.exists() or path.is_symlink():
                return self._recorded_engine(path)
        return _ENGINES[0]

    def image(self, attachment_id: str) -> bytes | None:
        """See `read_image`."""
        return read_image(self.home, attachment_id)

    def _recorded_engine(self, path: Path) -> str:
        try:
            record = json.loads(read_text(path))
        except (ValueError, RecursionError):
            record = None
        match record:
            case {"sessionId": other} if other != self.header.id:
                raise OmniloopError(f"Its engine record, {path}, is another session's.")
            case {"engine": str(engine)} if engine in _ENGINES:
                return engine
            case {"engine": str(engine)}:
                raise OmniloopError(f"Its engine record, {path}, names {engine[:100]!r}.")
        raise OmniloopError(f"Its engine record, {path}, is damaged.")


def read_image(home: Path, attachment_id: str) -> bytes | None:
    """The bytes of an image, if dsh still has them and omniloop can take them."""
    if match := _DIGEST.fullmatch(attachment_id):
        path = home / "attachments/v1/objects" / match[1][:2] / match[1]
        if path.is_file() and path.stat().st_size <= MAX_ATTACHMENT_BYTES:
            return path.read_bytes()
    return None


def session_folders(home: Path) -> list[Path]:
    """One for each session."""
    return sorted(folder for folder in home.glob("sessions/*/*") if folder.is_dir())


def open_log(home: Path, folder: Path) -> Log:
    """The newest generation of a session's log."""
    path = next(iter(_newest_first(folder)), None)
    if path is None:
        raise OmniloopError(f"{folder} holds no log.")
    try:
        header = msgspec.convert(next(_entries(path), None), Header)
        msgspec.json.encode(header)  # An escape can spell half of a surrogate pair.
    except (msgspec.ValidationError, UnicodeError):
        raise OmniloopError(f"{path} does not begin as a dsh log does.") from None
    if header.version > NEWEST_FORMAT:
        raise OmniloopError(
            f"{path} has log format {header.version}. This release reads up to {NEWEST_FORMAT}."
        )
    return Log(home, path, header)


def _newest_first(folder: Path, suffix: str = "") -> list[Path]:
    generations = {
        path: int(match[1] or 0)
        for path in sorted(folder.glob(f"*{suffix}"))
        if (match := _LOG_NAME.fullmatch(path.name.removesuffix(suffix)))
    }
    return sorted(generations, key=generations.__getitem__, reverse=True)


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    """A last line that a crash cut short is left out, as dsh leaves it out."""
    number = 0
    try:
        with path.open("rb") as file, _decompressed(path, file) as lines:
            while line := lines.readline(MAX_NATIVE_LINE_BYTES + 1):
                number += 1
                if len(line) > MAX_NATIVE_LINE_BYTES:
                    raise OmniloopError(f"{path} has a line of over {len(line) // MIB} MiB.")
                try:
                    entry = json.loads(line)
                except (ValueError, RecursionError):
                    if not line.endswith(b"\n") or not line.strip():
                        continue
                    entry = None
                if not isinstance(entry, dict):
                    raise OmniloopError(f"{path} is damaged at line {number}.")
                yield entry
    except zstandard.ZstdError:
        raise OmniloopError(f"{path} is damaged after line {number}.") from None
    except OSError as error:
        raise OmniloopError(f"Cannot read {path}: {error.strerror}.") from error


def _decompressed(path: Path, file: IO[bytes]) -> IO[bytes]:
    if path.suffix != ".zstd":
        return file
    reader: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    return io.BufferedReader(reader)
