"""Turns the reports of one model call into the chunks of one message."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.content.text import Budget, head, well_formed
from omniloop.content.usage import add_usage
from omniloop.limits import MAX_MESSAGE_BLOCKS, MAX_MESSAGE_BYTES, MAX_NAME_BYTES


@dataclass(slots=True)
class _Open:
    index: int
    type: v1.BlockType.ValueType
    half_character: str = ""
    """A high surrogate, whose other half may start the next delta."""


class Reply:
    """One assistant message, while it streams.

    Deltas wait here until `flush`, so those that arrive while the router is busy go as one.
    """

    def __init__(self, turn: grammar.Turn, emit: Callable[[v1.Event], None]) -> None:
        self.id = new_id()
        self.has_calls = False
        self._turn = turn
        self._emit = emit
        self._open: dict[tuple[Hashable, v1.BlockType.ValueType], _Open] = {}
        self._block_count = 0
        self._budget = Budget(MAX_MESSAGE_BYTES)
        self._usage: v1.Usage | None = None
        self._waiting: list[str] = []
        self._waiting_block: _Open | None = None

    @property
    def has_streamed(self) -> bool:
        """Whether any chunk has gone out."""
        return self._block_count > 0

    def is_open(self, key: Hashable, block_type: v1.BlockType.ValueType) -> bool:
        """Whether this block has started and not ended."""
        return (key, block_type) in self._open

    def start(self, key: Hashable, start: v1.BlockStart) -> None:
        """Opens a block. Past the limit on blocks, the message is only marked as cut."""
        if self._block_count >= MAX_MESSAGE_BLOCKS:
            self._budget.spent = True
            return
        self._open[key, start.type] = _Open(self._block_count, start.type)
        self._block_count += 1
        self._chunk(v1.StreamChunk(index=self._block_count - 1, block_start=start))

    def append(self, key: Hashable, block_type: v1.BlockType.ValueType, text: str) -> None:
        """Adds to an open block."""
        block = self._open.get((key, block_type))
        if block is None:
            return
        if block.half_character or not text.isascii():
            text, block.half_character = block.half_character + text, ""
            if "\ud800" <= text[-1] <= "\udbff":
                text, block.half_character = text[:-1], text[-1]
            text = well_formed(text)
        if text := self._budget.take(text):
            if block is not self._waiting_block:
                self.flush()
                self._waiting_block = block
            self._waiting.append(text)

    def flush(self) -> None:
        """Emits the deltas that wait."""
        if self._waiting and self._waiting_block:
            chunk = v1.StreamChunk(message_id=self.id, index=self._waiting_block.index)
            setattr(chunk, grammar.DELTA_KINDS[self._waiting_block.type], "".join(self._waiting))
            self._waiting.clear()
            self._emit(v1.Event(chunk=chunk))

    def end(
        self,
        key: Hashable,
        block_type: v1.BlockType.ValueType,
        whole: str,
        call: v1.ToolCall | None = None,
    ) -> v1.ContentBlock | None:
        """Ends an open block, after streaming what `whole` adds. `call` says what a call does."""
        block = self._open.get((key, block_type))
        if block is None:
            return None
        self.flush()
        state = self._turn.streams[self.id].blocks[block.index]
        streamed, whole = "".join(state.deltas), well_formed(whole)
        half, block.half_character = block.half_character, ""
        rest = whole[len(streamed) :] if whole.startswith(streamed) else ""
        self.append(key, block_type, rest or well_formed(half))
        self.flush()
        del self._open[key, block_type]
        final = state.joined()
        if call is not None:
            self.has_calls = True
            final.tool_call.kind = call.kind or v1.TOOL_KIND_OTHER
            final.tool_call.title = self._budget.take(head(call.title, MAX_NAME_BYTES))
            final.tool_call.command = self._budget.take(call.command)
            final.tool_call.paths[:] = filter(None, map(self._budget.take, call.paths))
        self._chunk(v1.StreamChunk(index=block.index, block_end=final))
        return final

    def bill(self, usage: v1.Usage) -> None:
        """Adds to the message's usage."""
        self._usage = self._usage or v1.Usage()
        add_usage(self._usage, usage)

    def finish(self, source: v1.Source, *, max_tokens: bool, interrupted: bool) -> None:
        """Emits the message. One with nothing in it is discarded."""
        for key, block_type in list(self._open):
            if block_type != v1.BLOCK_TYPE_TOOL_CALL:
                self.end(key, block_type, "")
        self.flush()
        content = self._turn.streams[self.id].content() if self.has_streamed else []
        if not content:
            self.discard("The reply ended inside a tool call.")
            return
        reason = v1.FINISH_REASON_UNSPECIFIED
        if self._usage is not None:
            self._chunk(v1.StreamChunk(usage=self._usage))
        if not interrupted:
            reason = v1.FINISH_REASON_TOOL_CALLS if self.has_calls else v1.FINISH_REASON_STOP
            reason = v1.FINISH_REASON_MAX_TOKENS if max_tokens else reason
            self._chunk(v1.StreamChunk(finish=reason))
        message = v1.Message(
            id=self.id,
            role=v1.ROLE_ASSISTANT,
            content=content,
            source=source,
            usage=self._usage,
            finish_reason=reason,
            interrupted=interrupted,
            truncated=self._budget.spent,
        )
        self._emit(v1.Event(message=message))

    def discard(self, reason: str) -> None:
        """Voids the chunks that have gone out."""
        self.flush()
        if self.has_streamed:
            void = v1.AttemptDiscarded(message_id=self.id, reason=reason)
            self._emit(v1.Event(attempt_discarded=void))

    def _chunk(self, chunk: v1.StreamChunk) -> None:
        self.flush()
        chunk.message_id = self.id
        self._emit(v1.Event(chunk=chunk))
