"""A turn as a host sees it: its events as they come, and then its result."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from omniloop import v1
from omniloop.client.feed import Feed
from omniloop.client.tool_calls import ToolCalls
from omniloop.client.twins import Blocking, call, finish, iteration
from omniloop.errors import OmniloopError
from omniloop.service.status import CallError, Reason

T = TypeVar("T")


def text_of(message: v1.Message) -> str:
    """A message's visible text, with an empty line between blocks."""
    return "\n\n".join(block.text for block in message.content if block.text)


def describe_end(ended: v1.TurnEnded) -> str:
    """How a turn ended, in one line."""
    if ended.HasField("failure"):
        return f"The turn failed ({ended.failure.code}): {' '.join(ended.failure.message.split())}"
    return {
        v1.TURN_END_REASON_COMPLETED: "The turn completed.",
        v1.TURN_END_REASON_CANCELLED: "The turn was cancelled.",
        v1.TURN_END_REASON_MAX_TOKENS: "The model reached its output limit.",
        v1.TURN_END_REASON_STEP_BUDGET: "The turn used up its budget of steps.",
        v1.TURN_END_REASON_TOKEN_BUDGET: "The turn used up its budget of tokens.",
        v1.TURN_END_REASON_TIME_BUDGET: "The turn used up its budget of time.",
    }.get(ended.reason, "The turn did not complete.")


@dataclass(frozen=True)
class TurnResult:
    """A turn that has ended, well or not."""

    events: list[v1.Event]

    @property
    def ended(self) -> v1.TurnEnded:
        """Its reason, and its failure if it has one."""
        return self.events[-1].turn_ended

    @property
    def completed(self) -> bool:
        """Whether the agent finished."""
        return self.ended.reason == v1.TURN_END_REASON_COMPLETED

    @property
    def usage(self) -> v1.Usage:
        """What its model calls used."""
        return self.ended.usage

    @property
    def messages(self) -> list[v1.Message]:
        """Every finished message, from the prompt on."""
        return [event.message for event in self.events if event.HasField("message")]

    @property
    def text(self) -> str:
        """The answer: the last thing that the assistant said."""
        said = (text_of(m) for m in reversed(self.messages) if m.role == v1.ROLE_ASSISTANT)
        return next(filter(None, said), "")

    @property
    def value(self) -> Any:
        """The typed result, as plain data. Raises `TurnFailedError` unless the turn completed."""
        return json.loads(self._result_json())

    def parse(self, result_type: type[T]) -> T:
        """`value`, as the Pydantic model or other type that was the prompt's `result_schema`."""
        from pydantic import TypeAdapter

        return TypeAdapter(result_type).validate_json(self._result_json())

    def _result_json(self) -> str:
        if not self.completed:
            raise TurnFailedError(self)
        if not self.ended.result:
            raise OmniloopError("The turn has no typed result, as its prompt had no result_schema.")
        return self.ended.result


class TurnFailedError(OmniloopError):
    """A turn ended without completing."""

    def __init__(self, result: TurnResult) -> None:
        super().__init__(describe_end(result.ended))
        self.result = result


class _Turn:
    """Iterating, `text` and `result` share one position: each goes on where the last stopped."""

    def __init__(self, session_id: str, turn_id: str, feed: Feed, calls: ToolCalls) -> None:
        self.session_id = session_id
        self.id = turn_id
        self._feed = feed
        self._calls = calls
        self._events: list[v1.Event] = []

    @iteration
    async def text(self) -> AsyncGenerator[str, None]:
        """The assistant's text as it streams. Raises `TurnFailedError` unless the turn completes.

        Text cannot be taken back, so that of an attempt which the engine discards stays in.
        """
        last_block = None
        streamed = {e.chunk.message_id for e in self._events if e.chunk.text_delta}
        while event := await self._next():
            if piece := event.chunk.text_delta:
                block = (event.chunk.message_id, event.chunk.index)
                streamed.add(event.chunk.message_id)
            elif event.message.role == v1.ROLE_ASSISTANT and event.message.id not in streamed:
                piece, block = text_of(event.message), (event.message.id, 0)
            if piece:
                yield piece if last_block in (None, block) else f"\n\n{piece}"
                last_block = block
        result = TurnResult(self._events)
        if not result.completed:
            raise TurnFailedError(result)

    @call
    async def result(self) -> TurnResult:
        """Waits for the end, and returns the whole turn. A failed turn raises nothing here."""
        while await self._next():
            pass
        return TurnResult(self._events)

    def close(self) -> None:
        """Stops listening. The turn goes on, and reading it again picks it up."""
        self._feed.hang_up()

    async def _next(self) -> v1.Event | None:
        if self._events and self._events[-1].HasField("turn_ended"):
            self.close()
            return None
        await self._calls.advance()
        event = await self._feed.next_event()
        if event is None:
            raise CallError(Reason.TURN_NOT_FOUND, f"The turn {self.id} is gone, with no end.")
        self._events.append(event)
        self._calls.observe(event)
        return event


class Turn(_Turn, Blocking):
    """A turn whose prompt is on the router's disk. Iterate it for its events."""

    def __iter__(self) -> Iterator[v1.Event]:
        return self

    def __next__(self) -> v1.Event:
        if event := finish(self._next()):
            return event
        raise StopIteration


class AsyncTurn(_Turn):
    """`Turn`, for `async for` and `await`."""

    def __aiter__(self) -> AsyncIterator[v1.Event]:
        return self

    async def __anext__(self) -> v1.Event:
        if event := await self._next():
            return event
        raise StopAsyncIteration
