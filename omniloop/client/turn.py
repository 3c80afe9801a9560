"""Lets a program read a turn: its events as they come, and then its result."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from omniloop import v1
from omniloop.client.blocking import (
    Blocking,
    blocking_or_async,
    blocking_or_async_generator,
    outcome_of,
    run_blocking,
)
from omniloop.client.feed import Feed
from omniloop.client.tool_calls import ToolCalls
from omniloop.errors import OmniloopError
from omniloop.service.status import CallError, Reason

T = TypeVar("T")


def text_of(message: v1.Message) -> str:
    """Returns the text of a message, without its reasoning. An empty line separates blocks."""
    return "\n\n".join(block.text for block in message.content if block.text)


def describe_end(ended: v1.TurnEnded) -> str:
    """Says in one line how a turn ended."""
    if ended.HasField("failure"):
        failure = ended.failure
        words = f"The turn failed ({failure.code}): {' '.join(failure.message.split())}"
        if failure.HasField("reset_time"):
            words += f" The limit ends at {failure.reset_time.ToDatetime():%Y-%m-%d %H:%M:%S} UTC."
        return words
    return {
        v1.TURN_END_REASON_COMPLETED: "The turn completed.",
        v1.TURN_END_REASON_CANCELLED: "The turn was cancelled.",
        v1.TURN_END_REASON_MAX_TOKENS: "The model reached its output limit.",
        v1.TURN_END_REASON_STEP_BUDGET: "The turn used up its budget of steps.",
        v1.TURN_END_REASON_TOKEN_BUDGET: "The turn used up its budget of tokens.",
        v1.TURN_END_REASON_TIME_BUDGET: "The turn used up its budget of time.",
        v1.TURN_END_REASON_COST_BUDGET: "The turn used up its budget of money.",
    }.get(ended.reason, "The turn did not complete.")


@dataclass(frozen=True)
class TurnResult:
    """Holds the events of a turn that has ended, whether or not it completed."""

    events: list[v1.Event]

    @property
    def ended(self) -> v1.TurnEnded:
        """Gives the reason why the turn ended, and its failure if it has one."""
        return self.events[-1].turn_ended

    @property
    def completed(self) -> bool:
        """Tells whether the agent finished its work."""
        return self.ended.reason == v1.TURN_END_REASON_COMPLETED

    @property
    def usage(self) -> v1.Usage:
        """Gives the tokens that the turn's model calls used."""
        return self.ended.usage

    @property
    def messages(self) -> list[v1.Message]:
        """Gives every finished message of the turn, starting with the prompt."""
        return [event.message for event in self.events if event.HasField("message")]

    @property
    def text(self) -> str:
        """Gives the answer, which is the last thing that the assistant said."""
        said = (text_of(m) for m in reversed(self.messages) if m.role == v1.ROLE_ASSISTANT)
        return next(filter(None, said), "")

    @property
    def value(self) -> Any:
        """Gives the result of a prompt that had a `result_schema`, as plain Python data.

        It raises `TurnFailedError` unless the turn completed.
        """
        return json.loads(self._result_json())

    def parse(self, result_type: type[T]) -> T:
        """Returns `value` as a `result_type`, such as the Pydantic model of the prompt's schema."""
        from pydantic import TypeAdapter

        return TypeAdapter(result_type).validate_json(self._result_json())

    def _result_json(self) -> str:
        if not self.completed:
            raise TurnFailedError(self)
        if not self.ended.result:
            raise OmniloopError("The turn has no typed result, as its prompt had no result_schema.")
        return self.ended.result


class TurnFailedError(OmniloopError):
    """A turn ended without completing. The attribute `result` holds the whole turn."""

    def __init__(self, result: TurnResult) -> None:
        super().__init__(describe_end(result.ended))
        self.result = result


class TurnTimeoutError(OmniloopError, TimeoutError):
    """A turn has not ended in the time that `result` was given."""


class _TurnReader:
    """Iterating, `text` and `result` each go on from where the last of them stopped."""

    def __init__(self, session_id: str, turn_id: str, feed: Feed, calls: ToolCalls) -> None:
        self.session_id = session_id
        self.id = turn_id
        self._feed = feed
        self._calls = calls
        self._events: list[v1.Event] = []

    @blocking_or_async_generator
    async def text(self) -> AsyncGenerator[str, None]:
        """Yields the assistant's text as it streams.

        If the engine abandons a reply and tries again, you get the text of both attempts. At the
        end it raises `TurnFailedError` unless the turn completed.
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

    @blocking_or_async
    async def result(self, timeout: float | None = None) -> TurnResult:
        """Waits for the turn to end, and returns all of it. It does not raise for a failed turn.

        After `timeout` seconds it raises `TurnTimeoutError`. The turn then goes on.
        """
        try:
            with nullcontext() if timeout is None else self._feed.limited_to(timeout):
                while await self._next():
                    pass
        except TimeoutError as error:
            if timeout is None:
                raise
            if await self._feed.has_turn_ended(self.session_id, self.id):
                return await outcome_of(self.result())
            raise TurnTimeoutError(f"The turn {self.id} did not end in {timeout:g} s.") from error
        return TurnResult(self._events)

    @blocking_or_async
    async def cancel(self) -> None:
        """Stops the turn, unless it has ended."""
        if not self._has_ended:
            await self._feed.cancel_turn(self.session_id, self.id)

    def close(self) -> None:
        """Stops listening. The turn goes on, and you can go on reading it later."""
        self._feed.close()

    @property
    def _has_ended(self) -> bool:
        return bool(self._events) and self._events[-1].HasField("turn_ended")

    async def _leave(self, is_failing: bool) -> None:
        self.close()
        with suppress(OmniloopError) if is_failing else nullcontext():  # The first error matters.
            await outcome_of(self.cancel())

    async def _next(self) -> v1.Event | None:
        if self._has_ended:
            await self._feed.finish()
            return None
        await self._calls.run_waiting()
        event = await self._feed.next_event()
        if event is None:
            raise CallError(Reason.TURN_NOT_FOUND, f"The turn {self.id} is gone, with no end.")
        self._events.append(event)
        self._calls.observe(event)
        return event


class Turn(_TurnReader, Blocking):
    """`Client.prompt` returns this. Iterate it for its events, or call `text` or `result`.

    In a `with` block, it is cancelled if the block is left before its end.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        run_blocking(self._leave(kind is not None))

    def __iter__(self) -> Iterator[v1.Event]:
        return self

    def __next__(self) -> v1.Event:
        if event := run_blocking(self._next()):
            return event
        raise StopIteration


class AsyncTurn(_TurnReader):
    """`AsyncClient.prompt` returns this. It is `Turn`, for use with `async for` and `await`."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *exception: object) -> None:
        await self._leave(kind is not None)

    def __aiter__(self) -> AsyncIterator[v1.Event]:
        return self

    async def __anext__(self) -> v1.Event:
        if event := await self._next():
            return event
        raise StopAsyncIteration
