"""Follows and controls one loaded Codex thread, which is a session's own or a subagent's."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from engine_codex.interleave import Interleaver
from engine_codex.requests import Requests
from engine_codex.rollout import Rollout
from engine_codex.server import AppServer
from engine_codex.tool_calls import ToolCalls
from engine_codex.translate import Translator
from omniloop.failures import Code
from omniloop.kit.driver import EngineError, Kit
from omniloop.kit.jsonrpc import RemoteError
from omniloop.kit.native import Json, translated
from omniloop.kit.reports import Report
from omniloop.service.tasks import first_of

_DELTAS = frozenset(
    {
        "item/agentMessage/delta",
        "item/reasoning/summaryTextDelta",
        "item/reasoning/textDelta",
        "item/commandExecution/outputDelta",
    }
)
_POLL_SECONDS = 0.2  # Some calls, such as a wait, bring no notification until they end.
_START_SECONDS = 2
_REMEMBERED_COMMANDS = 10_000


class Thread:
    """Turns the thread's messages into reports, and knows which turn it is running."""

    def __init__(
        self,
        server: AppServer,
        thread_id: str,
        kit: Kit,
        report: Callable[["Thread", list[Report]], None],
        *,
        tool_calls: ToolCalls | None,
        is_subagent: bool = False,
    ) -> None:
        self.id = thread_id
        self.is_subagent = is_subagent
        self.turn_id: str | None = None
        self._earlier_commands: deque[str] = deque(maxlen=_REMEMBERED_COMMANDS)
        self._latest_commands: set[str] = set()
        self._server = server
        self._kit = kit
        self._report = report
        self._translator = Translator()
        self._interleaver = Interleaver()
        self._rollout: Rollout | None = None
        self._poll: asyncio.TimerHandle | None = None
        self._requests = Requests(
            server.rpc,
            kit,
            tool_calls=tool_calls,
            tell_model=self._tell_model,
            subagent=thread_id if is_subagent else None,
            on_answered=self._poll_later,
        )
        self._began = asyncio.Event()
        self._began.set()
        self._idle = asyncio.Event()
        self._idle.set()

    @property
    def is_working(self) -> bool:
        """Says whether the thread is running a turn or a command."""
        return self.turn_id is not None or self._translator.has_running_commands

    @property
    def earlier_commands(self) -> set[str]:
        """Returns the ids of the calls that started commands before the latest turn."""
        return set(self._earlier_commands) - self._latest_commands

    def follow(self, described: Json) -> None:
        """Starts to listen. A subagent has begun already, so its rollout is read from the top."""
        self._rollout = Rollout(Path(described["path"]), skip_existing=not self.is_subagent)
        if self.is_subagent:
            self._translator = Translator(described.get("model") or "")
        self._server.listen(self.id, self)

    def expect_turn(self) -> None:
        """Notes that the thread is getting input, which starts a turn unless one is running."""
        if self.turn_id is None:
            self._began.clear()

    async def begin(self, method: str, **params: object) -> None:
        """Starts a turn, and waits for its first notification. An earlier interrupt is lost."""
        self.expect_turn()
        await self._server.call(method, threadId=self.id, **params)
        await self._began.wait()
        if not self._server.rpc.child.running:
            raise EngineError(Code.ENGINE_CRASHED, self._server.rpc.child.describe_exit())

    async def stop(self, spared_commands: Collection[str]) -> None:
        """Ends the thread's turn, and then its commands, which an interrupt leaves running."""
        if not self._began.is_set():
            await first_of(self._began, timeout=_START_SECONDS)
            self._began.set()
        with suppress(RemoteError):  # The turn may have ended by itself.
            if self.turn_id:
                await self._server.call("turn/interrupt", threadId=self.id, turnId=self.turn_id)
                await self._idle.wait()
        with suppress(RemoteError):
            running = await self._server.call("thread/backgroundTerminals/list", threadId=self.id)
            for command in running["data"]:
                if command["itemId"] not in spared_commands:
                    await self._server.call(
                        "thread/backgroundTerminals/terminate",
                        threadId=self.id,
                        processId=command["processId"],
                    )

    async def catch_up(self) -> None:
        """Reports all that Codex has done so far, by waiting for its reply to a harmless call."""
        with suppress(EngineError):
            await self._server.call("thread/loaded/list", limit=1)
        self.receive_drafts([])

    def receive(self, message: Json) -> None:
        method = message.get("method")
        if method in _DELTAS:
            self._report(self, translated(self._translator, message))
        elif "id" in message:
            self._translate(None)
            self._report(self, self._requests.serve(message, self._translator.call))
        else:
            self._track(message)
            self._translate(message)

    def receive_drafts(self, records: list[Json]) -> None:
        """Takes what the relay saw of a reply. It goes behind all that is recorded so far."""
        if self._rollout:
            self._translate(None, records)

    def lost(self, code: Code, message: str) -> None:
        self._end_turn()
        self._began.set()
        if not self.is_subagent:
            self._kit.lost(code, message)

    async def _tell_model(self, text: str) -> None:
        """Puts words into the running turn's history, which the model sees at its next call."""
        item = {
            "type": "message",
            "role": "developer",
            "content": [{"type": "input_text", "text": text}],
        }
        with suppress(EngineError):
            await self._server.call("thread/inject_items", threadId=self.id, items=[item])

    def _track(self, message: Json) -> None:
        match message.get("method"), message.get("params"):
            case "turn/started", {"turn": {"id": str(turn_id)}}:
                self.turn_id = turn_id
                self._earlier_commands.extend(self._latest_commands)
                self._latest_commands.clear()
                self._idle.clear()
                self._began.set()
                self._poll_later()
            case "item/started", {"item": {"type": "commandExecution", "id": str(call_id)}}:
                self._latest_commands.add(call_id)
            case "turn/completed", _:
                self._end_turn()
            case "serverRequest/resolved", {"requestId": int() | str() as request_id}:
                self._requests.withdraw(request_id)

    def _end_turn(self) -> None:
        self.turn_id = None
        self._idle.set()
        if self._poll:
            self._poll.cancel()
        self._requests.withdraw_all()

    def _translate(self, notification: Json | None, drafts: Sequence[Json] = ()) -> None:
        assert self._rollout
        for message in self._interleaver.merge([*self._rollout.read(), *drafts], notification):
            self._report(self, translated(self._translator, message))

    def _poll_later(self) -> None:
        def poll() -> None:
            # A person may take hours to answer. The answer starts the polling again.
            if self._translator.is_in_reply or not self._requests.are_waiting:
                self._poll_later()
            self._translate(None)

        if self._poll:
            self._poll.cancel()
        if self.turn_id:
            self._poll = asyncio.get_running_loop().call_later(_POLL_SECONDS, poll)
