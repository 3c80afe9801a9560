"""Learns from the relay what ACP does not say: usage, retries and the output limit."""

from collections.abc import Awaitable, Callable, Mapping

from engine_acp.translate import Translator
from omniloop.kit.driver import Kit
from omniloop.kit.relay_hooks import CallOutcome, RelayHooks


class ModelCalls(RelayHooks):
    """`before` is awaited last, before each call."""

    def __init__(self, kit: Kit, translator: Translator, before: Callable[[], Awaitable[None]]):
        self.last: CallOutcome | None = None
        """That of the turn's latest call, once it has ended."""
        self._kit = kit
        self._translator = translator
        self._before = before

    async def before_call(self, headers: Mapping[str, str], body: bytes) -> bytes:
        translator, is_retry = self._translator, self.last and not self.last.is_whole
        self._kit.report(translator.discard_reply() if is_retry else translator.end_reply())
        self.last = None
        await self._before()
        translator.is_model_speaking = True
        return body

    def after_call(self, headers: Mapping[str, str], outcome: CallOutcome) -> None:
        self.last = outcome
        self._translator.is_model_speaking = False
        if outcome.usage:
            self._translator.bill(outcome.usage)
        if outcome.is_whole:
            self._kit.report(self._translator.end_if_whole())
