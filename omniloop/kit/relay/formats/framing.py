"""Cuts a streamed reply into its events, and writes events in the same form."""

import json
import re
import struct
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Sequence
from zlib import crc32

from omniloop.kit.native import Json
from omniloop.limits import MAX_NATIVE_LINE_BYTES, MIB

DONE: Json = {"type": "[DONE]"}
"""This stands for the last line of a Chat Completions stream, which is not JSON."""

_AFTER_BLANK_LINE = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_PRELUDE = struct.Struct(">III")  # The frame's length, its headers' length, and a checksum.
_CHECKSUM_BYTES = 4
_STRING_HEADER = 7
_KIND_HEADER = re.compile(rb":(event|exception)-type\x07\0(.)", re.DOTALL)


class Framing(ABC):
    """Reads one stream. A frame is the bytes of one event, exactly as they came."""

    def __init__(self) -> None:
        self._unread = bytearray()

    @property
    def rest(self) -> bytes:
        """What has come since the last whole frame."""
        return bytes(self._unread)

    def take(self, data: bytes) -> bytes:
        """Adds to the stream, and returns the frames that are now whole, still joined."""
        known = len(self._unread)
        self._unread += data
        end = self._end_of_frames(known)
        whole = bytes(self._unread[:end])
        del self._unread[:end]
        if len(self._unread) > MAX_NATIVE_LINE_BYTES:
            raise ValueError(f"one event has more than {MAX_NATIVE_LINE_BYTES // MIB} MiB")
        return whole

    def may_hold(self, frames: bytes, marks: Sequence[bytes]) -> bool:
        """Tells quickly whether the events' JSON might have any of these marks."""
        return any(map(frames.__contains__, marks))

    @abstractmethod
    def split(self, frames: bytes) -> list[bytes]:
        """Separates whole frames."""

    @abstractmethod
    def decode(self, frame: bytes) -> Json | None:
        """Returns a frame's event, or None if it has none, as a comment does."""

    @abstractmethod
    def encode(self, event: Json) -> bytes:
        """Returns the frame for an event."""

    @abstractmethod
    def _end_of_frames(self, known: int) -> int:
        """Returns where the last whole frame ends. None ends within the first `known` bytes."""


class ServerSentEvents(Framing):
    """Every API but Bedrock's streams in this form."""

    def split(self, frames: bytes) -> list[bytes]:
        if b"\r" in frames:
            return [frame for frame in _AFTER_BLANK_LINE.split(frames) if frame]
        *whole, rest = frames.split(b"\n\n")
        return [frame + b"\n\n" for frame in whole] + ([rest] if rest else [])

    def decode(self, frame: bytes) -> Json | None:
        data = b"\n".join([line[5:] for line in frame.splitlines() if line.startswith(b"data:")])
        return DONE if data.strip() == b"[DONE]" else _object(data)

    def encode(self, event: Json) -> bytes:
        if event is DONE:
            return b"data: [DONE]\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    def _end_of_frames(self, known: int) -> int:
        start = max(known - 2, 0)
        found = ((self._unread.rfind(blank, start), len(blank)) for blank in (b"\n\n", b"\n\r\n"))
        return max((position + size for position, size in found if position >= 0), default=0)


class AwsEventStream(Framing):
    """Bedrock's binary frames. An event is its payload, with the frame's name as its "type"."""

    def split(self, frames: bytes) -> list[bytes]:
        ends = _frame_ends(frames)
        return [frames[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def decode(self, frame: bytes) -> Json | None:
        headers_end = _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
        kind = _KIND_HEADER.search(frame, _PRELUDE.size, headers_end)
        payload = _object(frame[headers_end:-_CHECKSUM_BYTES])
        if kind is None or payload is None:
            return None
        name = frame[kind.end() : kind.end() + ord(kind[2])].decode(errors="replace")
        if kind[1] == b"exception":
            return {"type": "error", "error": {**payload, "type": name}}
        return {**payload, "type": name}

    def encode(self, event: Json) -> bytes:
        fields = {":message-type": "event", ":event-type": event["type"]}
        headers = b"".join(
            struct.pack(f">B{len(name)}sBH", len(name), name.encode(), _STRING_HEADER, len(value))
            + value.encode()
            for name, value in (fields | {":content-type": "application/json"}).items()
        )
        payload = json.dumps({key: event[key] for key in event if key != "type"}).encode()
        length = _PRELUDE.size + len(headers) + len(payload) + _CHECKSUM_BYTES
        return _checksummed(
            _checksummed(struct.pack(">II", length, len(headers))) + headers + payload
        )

    def _end_of_frames(self, known: int) -> int:
        return max(_frame_ends(self._unread), default=0)


class AwsChunks(AwsEventStream):
    """Bedrock's InvokeModel wraps each of the model's own events in a frame, in base64."""

    def may_hold(self, frames: bytes, marks: Sequence[bytes]) -> bool:
        return True

    def decode(self, frame: bytes) -> Json | None:
        event = super().decode(frame)
        return _object(b64decode(event["bytes"])) if event and "bytes" in event else event

    def encode(self, event: Json) -> bytes:
        wrapped = b64encode(json.dumps(event).encode()).decode()
        return super().encode({"type": "chunk", "bytes": wrapped})


def _frame_ends(data: bytes | bytearray) -> list[int]:
    ends: list[int] = []
    start = 0
    while len(data) - start >= _PRELUDE.size:
        length, _, checksum = _PRELUDE.unpack_from(data, start)
        if checksum != crc32(data[start : start + 8]) or length <= _PRELUDE.size:
            raise ValueError("it is not an AWS event stream")
        if start + length > len(data):
            break
        start += length
        ends.append(start)
    return ends


def _checksummed(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))


def _object(data: bytes) -> Json | None:
    try:
        value = json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
