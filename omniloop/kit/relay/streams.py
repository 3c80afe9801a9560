"""Turns the bytes of a provider's streamed reply into the bytes for the agent. It is pure."""

from collections.abc import Iterable, Sequence

from omniloop.failures import Code
from omniloop.kit.native import Json
from omniloop.kit.relay.errors import ProviderError, error_in_stream
from omniloop.kit.relay.formats.framing import Framing, ServerSentEvents
from omniloop.kit.relay.formats.neutral import Piece
from omniloop.kit.relay.formats.reader import ReplyReader
from omniloop.kit.relay.formats.writer import ReplyWriter

_SHAPE_ERRORS = (AttributeError, LookupError, TypeError, ValueError)
_QUOTED_CHARACTERS = 200


class ReplyStream:
    """Passes a reply on in its own API. An event that needs no mending keeps its bytes.

    Nothing is given out until the reply is more than announcements and pings, so that an early
    error can be retried unseen. An event that fails the reply is never given out.
    """

    def __init__(self, framing: Framing, reader: ReplyReader) -> None:
        self.reader = reader
        self._framing = framing
        self._held: list[bytes] = []
        self._has_begun = False

    def feed(self, data: bytes) -> bytes:
        """Takes more of the reply, and returns what the agent should get now."""
        try:
            if frames := self._framing.take(data):
                self._take(frames)
        except _SHAPE_ERRORS as error:
            self._note_unreadable(error, data)
        return self._release()

    def end(self) -> bytes:
        """Notes that the provider has closed the stream in good order."""
        reader, rest = self.reader, self._framing.rest
        if reader.error is None:
            self._take_rest(rest)
        if not (reader.is_complete or reader.error):
            reader.error = _why_incomplete(rest.decode(errors="replace").strip(), self._has_begun)
        return self._release()

    def _take_rest(self, rest: bytes) -> None:
        """Some servers leave out the blank line after their last event."""
        try:
            if isinstance(self._framing, ServerSentEvents) and self._framing.decode(rest):
                self._take(rest + b"\n\n")
            if not self.reader.is_complete:
                events = self.reader.missing_end()
                self._pass(events, b"".join(map(self._framing.encode, events)))
        except _SHAPE_ERRORS as error:
            self._note_unreadable(error, rest)

    def _take(self, frames: bytes) -> None:
        reader, framing = self.reader, self._framing
        if not self._is_notable(frames):
            reader.events_seen += frames.count(b"\n\n")
            self._pass((), frames)
            return
        for frame in framing.split(frames):
            reader.events_seen += 1
            event = framing.decode(frame) if self._is_notable(frame) else None
            mended = reader.mend(event) if event else None
            if mended is None:
                self._pass([event] if event else (), frame)
            else:
                self._pass(mended, b"".join(map(framing.encode, mended)))
            if reader.error:
                return

    def _is_notable(self, frames: bytes) -> bool:
        return not self._has_begun or self._framing.may_hold(frames, self.reader.marks)

    def _pass(self, events: Sequence[Json], frames: bytes) -> None:
        pieces = [piece for event in events for piece in self.reader.read(event)]
        if self.reader.error is None and (frames or self.reader.is_complete):
            self._has_begun |= self.reader.is_complete or not all(
                map(self.reader.is_opening, events)
            )
            self._keep(pieces, frames)

    def _keep(self, pieces: list[Piece], frames: bytes) -> None:
        self._held.append(frames)

    def _release(self) -> bytes:
        if not self._has_begun:
            return b""
        held, self._held = self._held, []
        return b"".join(held)

    def _note_unreadable(self, error: Exception, data: bytes) -> None:
        start = data[:_QUOTED_CHARACTERS].decode(errors="replace")
        words = f"The reply does not fit the route's API ({error!r}). It has: {start}"
        self.reader.error = ProviderError(Code.SERVER, words)


class TranslatedStream(ReplyStream):
    """Writes a reply anew, in the agent's API."""

    def __init__(self, framing: Framing, reader: ReplyReader, writer: ReplyWriter) -> None:
        super().__init__(framing, reader)
        self.writer = writer
        self._pieces: list[Piece] = []
        self._encode = ServerSentEvents().encode
        self._has_started = self._has_ended = False

    def _is_notable(self, frames: bytes) -> bool:
        return True

    def _keep(self, pieces: list[Piece], frames: bytes) -> None:
        self._pieces += pieces

    def _release(self) -> bytes:
        if not self._has_begun or self._has_ended:
            return b""
        return b"".join(map(self._encode, list(self._events()) or [self.writer.ping()]))

    def _events(self) -> Iterable[Json]:
        reader, (pieces, self._pieces) = self.reader, (self._pieces, [])
        if not self._has_started:
            self._has_started = True
            yield from self.writer.start()
        yield from self.writer.write(pieces)
        if reader.is_complete and reader.bill and reader.error is None:
            self._has_ended = True
            yield from self.writer.end(reader.stop or "finished", reader.bill.tokens)


def _why_incomplete(rest: str, has_begun: bool) -> ProviderError:
    if has_begun or not rest:
        return ProviderError(Code.TRANSPORT, "The reply ended before it was complete.")
    if '"error"' in rest:
        return error_in_stream(rest)
    start = " ".join(rest[:_QUOTED_CHARACTERS].split())
    words = f"The reply is not a stream of the route's API. Check base_url. It begins: {start}"
    return ProviderError(Code.INVALID_REQUEST, words)
