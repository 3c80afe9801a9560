"""What the writers of a translated reply have in common: they write one block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.relay.formats.neutral import (
    CallArguments,
    CallStart,
    Piece,
    Request,
    Seal,
    Stop,
    Text,
    Thought,
    is_whole_json,
)


@dataclass
class Block:
    """A text, a stretch of reasoning or a tool call in a reply."""

    kind: Literal["text", "reasoning", "call"]
    index: int
    call: CallStart | None = None
    pieces: list[str] = field(default_factory=list)
    seal: Seal = field(default_factory=lambda: Seal(""))

    @property
    def text(self) -> str:
        """Its words, or its call's arguments."""
        return "".join(self.pieces)


class ReplyWriter(ABC):
    """Turns the pieces of one reply into the events of an engine's API. It is pure.

    A provider may begin a second call before it has finished the first. Whatever comes while a
    call is unfinished waits here until the end of the reply.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._blocks: list[Block] = []
        self._open: Block | None = None
        self._waiting: list[list[Piece]] = []
        self._waiting_calls: dict[int, list[Piece]] = {}

    @abstractmethod
    def start(self) -> list[Json]:
        """Returns the events that announce the reply."""

    @abstractmethod
    def ping(self) -> Json:
        """Returns an event that only shows that the provider is still there."""

    @abstractmethod
    def whole(self, stop: Stop, usage: v1.Usage) -> Json:
        """Returns the ended reply in one piece, for a call that was not to be streamed."""

    def write(self, pieces: Iterable[Piece]) -> Iterator[Json]:
        """Yields the events for more pieces."""
        for piece in _joined(pieces):
            call = self._open.call if self._open else None
            if isinstance(piece, CallArguments):
                if call and call.key == piece.key:
                    yield from self._extend(piece.text)
                elif piece.key in self._waiting_calls:
                    self._waiting_calls[piece.key].append(piece)
            elif self._waiting or (self._open and call and not is_whole_json(self._open.pieces)):
                self._waiting.append([piece])
                if isinstance(piece, CallStart):
                    self._waiting_calls[piece.key] = self._waiting[-1]
            else:
                yield from self._place(piece)

    def end(self, stop: Stop, usage: v1.Usage) -> Iterator[Json]:
        """Yields the events that finish the reply."""
        for piece in _joined(piece for group in self._waiting for piece in group):
            yield from self._place(piece)
        yield from self._close()
        yield from self._end_events(stop, usage)

    def _place(self, piece: Piece) -> Iterator[Json]:
        match piece:
            case CallStart():
                yield from self._begin("call", piece)
            case CallArguments(text=text):
                yield from self._extend(text)
            case Text(text) | Thought(text):
                yield from self._continue("text" if isinstance(piece, Text) else "reasoning")
                yield from self._extend(text)
            case Seal():
                yield from self._continue("reasoning")
                self._blocks[-1].seal = piece
                yield from self._close()

    def _continue(self, kind: Literal["text", "reasoning"]) -> Iterator[Json]:
        if not (self._open and self._open.kind == kind):
            yield from self._begin(kind)

    def _begin(
        self, kind: Literal["text", "reasoning", "call"], call: CallStart | None = None
    ) -> Iterator[Json]:
        yield from self._close()
        self._open = Block(kind, len(self._blocks), call)
        self._blocks.append(self._open)
        yield from self._opening_events(self._open)

    def _extend(self, text: str) -> Iterator[Json]:
        assert self._open
        self._open.pieces.append(text)
        yield from self._delta_events(self._open, text)

    def _close(self) -> Iterator[Json]:
        block, self._open = self._open, None
        if block:
            yield from self._closing_events(block)

    @abstractmethod
    def _opening_events(self, block: Block) -> Iterable[Json]: ...

    @abstractmethod
    def _delta_events(self, block: Block, text: str) -> Iterable[Json]: ...

    @abstractmethod
    def _closing_events(self, block: Block) -> Iterable[Json]: ...

    @abstractmethod
    def _end_events(self, stop: Stop, usage: v1.Usage) -> Iterable[Json]: ...


def _joined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Drops empty deltas, and makes one of those that came together. The engine then does less."""
    run: list[str] = []
    kind: type[Text | Thought] = Text
    for piece in pieces:
        if run and not isinstance(piece, kind):
            yield kind("".join(run))
            run.clear()
        if isinstance(piece, Text | Thought):
            kind = type(piece)
            run += [piece.text] if piece.text else []
        elif not isinstance(piece, CallArguments) or piece.text:
            yield piece
    if run:
        yield kind("".join(run))
