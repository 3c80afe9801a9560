"""Takes part in Codex's model calls as they pass through the relay.

Codex has no setting for an output limit, no way to hold a call for a budget, and says nothing while
a tool call is being written.
"""

from collections.abc import Callable, Mapping

from engine_codex.drafts import DraftReader
from engine_codex.thread import Thread
from omniloop.kit.driver import Kit, SessionSpec
from omniloop.kit.relay_hooks import RelayHooks


class ModelCalls(RelayHooks):
    """`threads` is the conversation's own table, which changes as subagents come."""

    def __init__(self, spec: SessionSpec, kit: Kit, threads: Mapping[str, Thread]) -> None:
        self.is_metered = False
        self._output_limit = spec.route.max_output_tokens if spec.route else 0
        self._kit = kit
        self._threads = threads

    def subagent_of(self, headers: Mapping[str, str]) -> str | None:
        thread_id = headers.get("thread-id", "")
        thread = self._threads.get(thread_id)
        return None if thread and not thread.is_subagent else thread_id

    async def before_call(self, headers: Mapping[str, str], body: bytes) -> bytes:
        if self.is_metered:
            if thread := self._threads.get(headers.get("thread-id", "")):
                await thread.catch_up()
            await self._kit.before_model_call(self.subagent_of(headers))
        if self._output_limit:
            return b'%b,"max_output_tokens":%d}' % (body[:-1], self._output_limit)
        return body

    def reply_reader(self, headers: Mapping[str, str]) -> Callable[[bytes], None]:
        drafts = DraftReader()

        def read(data: bytes) -> None:
            records = drafts.feed(data)
            if records and (thread := self._threads.get(headers.get("thread-id", ""))):
                thread.receive_drafts(records)

        return read
