"""One session that this process holds. It joins the parts that run the session's turns."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from omniloop import grammar, v1
from omniloop.errors import OmniloopError
from omniloop.failures import Code, failed
from omniloop.kit.events.session_log import SessionLog
from omniloop.kit.events.tracing import SessionTracer
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session import phases
from omniloop.kit.session.budget import Spending
from omniloop.kit.session.commands import is_reserved
from omniloop.kit.session.connection import Connection
from omniloop.kit.session.connector import Connector
from omniloop.kit.session.delivery import Delivery, ending_for, turn_over
from omniloop.kit.session.interactions import Interactions
from omniloop.kit.session.phases import Phase
from omniloop.kit.session.requests import FullSpec
from omniloop.kit.session.supervision import Supervision
from omniloop.kit.session.turn import TakenTurn
from omniloop.kit.session.turns import Turns
from omniloop.kit.workspace.turn_snapshots import Snapshots
from omniloop.service.status import CallError, Reason
from omniloop.service.tasks import Tasks

T = TypeVar("T")

_ACCEPTED_OR_FINAL = {Phase.RUNNING, Phase.INTERRUPTING, *phases.FINAL}


class Session:
    """Runs a session's turns on its engine, one at a time.

    It calls `make_room` before it opens a conversation, and `on_settled` whenever it may have
    stopped being busy.
    """

    def __init__(
        self,
        runtime: Runtime,
        session_id: str,
        make_room: Callable[[], None],
        on_settled: Callable[[], None],
    ) -> None:
        self.id = session_id
        self.record = runtime.record(session_id)
        self.interactions = Interactions(runtime.redactor)
        self.used_at = asyncio.get_running_loop().time()
        self.has_run = False
        self.has_logged = False
        self.is_spare = False
        self._runtime = runtime
        self._make_room = make_room
        self._on_settled = on_settled
        self._settled = asyncio.Event()
        self._work = Tasks(on_empty=self._on_work_done)
        self._closings = Tasks(on_empty=self._settle)
        """The tasks that end conversations or take snapshots. They are never cancelled."""
        self._in_order = asyncio.Lock()
        self._unwanted_subagent_turns: set[str] = set()
        self._log = SessionLog(session_id, runtime.outbox, runtime.redactor, self._on_event)
        self._tracer = SessionTracer(runtime.engine.id)
        self._spending = Spending(self._log, self._stop_spender)
        self._connector = Connector(runtime, self.record, self._work, self._new_connection)
        transcript = self._log.main
        self.turns = Turns(transcript, runtime.outbox)
        self._snapshots = Snapshots(
            runtime.places, self._closings, is_enabled=runtime.config.snapshots
        )
        transcript.complete_end = self._snapshots.end
        self._delivery = Delivery(
            runtime, self.record, transcript, self._connector, self._spending, self._snapshots
        )
        self._supervision = Supervision(runtime.config, transcript, self.turns, self._connector)

    @property
    def native_ref(self) -> str | None:
        """What resumes the session. The home has this only once the session has been prompted."""
        saved, connection = self.record.native_ref(), self._connector.latest
        return connection.native_ref if saved is None and connection else saved

    @property
    def is_open(self) -> bool:
        """Whether the session has a conversation, or is opening one."""
        return self._connector.live is not None

    @property
    def is_busy(self) -> bool:
        """Whether a turn, a subagent or a call is in progress."""
        return bool(self._work or self._closings) or self._log.has_running_subagents

    @property
    def is_idle(self) -> bool:
        """Whether the session could be closed without ending anything."""
        live = self._connector.live
        return not self.is_busy and not (live and live.has_background_work)

    async def until_settled(self, *, closed: bool = False) -> None:
        """Waits until the session is not busy, and with `closed`, until it is not open either."""
        while self.is_busy or (closed and self.is_open):
            await self._settled.wait()

    def start_turn(self, order: v1.StartTurn) -> None:
        """Runs a prompt, after any turn that is in progress."""
        self.has_run = True
        self.turns.queue(order.turn_id, lambda turn: self._work.spawn(self._run(turn, order)))

    def stop_unlisted(self, open_turn_ids: Sequence[str]) -> None:
        """Stops the turns that the router knew of, and has closed while it was out of touch."""
        acknowledged = self._runtime.outbox.acknowledged
        router_has_start = self._log.main.started_at <= acknowledged
        for turn in self.turns:
            if turn.id not in open_turn_ids and (turn.is_prompted or router_has_start):
                self.turns.stop(turn.id)
        for subagent in self._log.subagents.values():
            router_has_start = subagent.started_at <= acknowledged
            if subagent.turn and router_has_start and subagent.turn.id not in open_turn_ids:
                self.stop_subagent(subagent.turn.id)

    def stop_subagent(self, turn_id: str) -> bool:
        """Stops a subagent's turn. Returns False if no subagent is in that turn."""
        if not self._log.has_subagent_turn(turn_id):
            return False
        if turn_id not in self._unwanted_subagent_turns:
            self._unwanted_subagent_turns.add(turn_id)
            self._work.spawn(self._kill_subagent(turn_id))
        return True

    async def steer(self, request: v1.SteerTurnRequest) -> None:
        """Adds words to the running turn, once for each message id."""
        turn = self.turns.get(request.turn_id)
        if turn is None:
            raise turn_over()
        if request.message_id not in turn.steers:
            turn.steers[request.message_id] = self._work.spawn(self._delivery.steer(turn, request))
        await _outcome(turn.steers[request.message_id])

    def warm(self, setup: v1.SessionSetup) -> None:
        """Opens the conversation ahead of a prompt."""
        self._connector.begin_connect(setup)

    async def inspect(self, setup: v1.SessionSetup) -> v1.InspectSessionResponse:
        """Returns the commands and instruction files that the engine has loaded."""
        return await _outcome(self._work.spawn(self._inspect(setup)))

    async def between_turns(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does some work while no turn runs. It is given up with its call, or with the session."""

        async def in_order() -> T:
            async with self._in_order:
                await self.record.lock()
                await self.turns.until_none_is_open()
                await self._snapshots.settled()
                return await work()

        task = self._work.spawn(in_order())
        try:
            return await _outcome(task)
        finally:
            task.cancel()

    def release(self) -> None:
        """Closes an idle conversation. The next prompt reopens it."""
        if live := self._connector.live:
            live.begin_close(gently=True)

    def abandon(self, code: Code, message: str) -> None:
        """Kills the conversation, and fails what it was doing."""
        for turn in self.turns:
            self.turns.stop(turn.id, failed(code, message))
        if connection := self._connector.latest:
            connection.lost(code, message)

    async def shut(self, verdict: v1.TurnEnded) -> None:
        """Ends everything now, and waits until the native side is gone."""
        gently = not self.is_busy
        await self._work.cancel()
        self._log.main.end(verdict)
        for queued in self.turns:
            self.turns.stop(queued.id)
        if connection := self._connector.latest:
            connection.begin_close(gently=gently, subagents_end=verdict)
            await connection.closed()
        await self._snapshots.settled()

    async def _run(self, turn: TakenTurn, order: v1.StartTurn) -> None:
        async with self._in_order:
            failure = await self._lock()
            await self.turns.until_none_is_open()
            if failure:
                self._begin(turn, order)
                self._log.main.end(failure)
                return
            # This task runs after `_begin`, but before the outbox that `_begin` wakes. So the
            # engine gets its prompt first, and the turn's opening events go as one batch.
            delivering = self._work.spawn(self._delivery.deliver(turn, order))
            try:
                self._begin(turn, order)
                await self._supervision.see_to_end(turn)
                if turn.has_been(Phase.SENDING) and not delivering.done():
                    # The driver may have more to do for this prompt, before it gets the next.
                    await asyncio.wait([delivering], timeout=self._runtime.config.cancel_seconds)
            finally:
                delivering.cancel()

    async def _lock(self) -> v1.TurnEnded | None:
        """Locks the session's folder, or returns how the turn fails without it."""
        try:
            await self.record.lock(timeout=self._runtime.config.stall_seconds)
        except TimeoutError:
            message = "Another process of this engine holds the session, and has not let go."
            return failed(Code.ENGINE_UNAVAILABLE, message)
        except OmniloopError as error:
            return ending_for(error)
        return None

    def _begin(self, turn: TakenTurn, order: v1.StartTurn) -> None:
        self._snapshots.setup = order.session
        self._spending.open_account(order.budget)
        self._tracer.continue_trace(order.traceparent)
        self._log.main.begin(turn.id, v1.TURN_ORIGIN_PROMPT)
        self._log.main.emit(v1.Event(message=grammar.user_message(order.content, "user")))

    def _stop_spender(self, turn_id: str, verdict: v1.TurnEnded) -> None:
        if self.turns.get(turn_id):
            self.turns.stop(turn_id, verdict)
        elif subagent := self._log.with_turn(turn_id):
            subagent.verdict = verdict
            self.stop_subagent(turn_id)

    async def _kill_subagent(self, turn_id: str) -> None:
        # No engine can stop a subagent alone, so this spares the session's own turn by waiting.
        await self.turns.until_none_is_open()
        self._unwanted_subagent_turns.discard(turn_id)
        if self._connector.latest and self._log.has_subagent_turn(turn_id):
            self._connector.latest.begin_close(gently=False)

    async def _inspect(self, setup: v1.SessionSetup) -> v1.InspectSessionResponse:
        # A turn keeps the spec that it began with, so this must not reopen under it.
        if first := next(iter(self.turns), None):
            await first.reaches(_ACCEPTED_OR_FINAL)
        in_use = self._connector.ready() if self.turns else None
        connection = in_use or await self._connector.connect(setup)
        commands, files = await connection.conversation.inspect()
        allowed = [each for each in commands if not is_reserved(each.name, self._runtime.engine)]
        return v1.InspectSessionResponse(commands=allowed, context_files=files)

    def _new_connection(self, spec: FullSpec) -> Connection:
        self._make_room()
        return Connection(
            self._runtime,
            spec,
            record=self.record,
            session_log=self._log,
            turns=self.turns,
            spending=self._spending,
            interactions=self.interactions,
            closings=self._closings,
            snapshots=self._snapshots,
        )

    def _on_event(self, event: v1.Event) -> None:
        self.has_logged = True
        self._tracer.observe(event)
        is_own = event.session_id == self.id
        match event.WhichOneof("kind"):
            case "chunk":
                self._snapshots.on_output()
            case "message" if is_own:
                self.turns.on_message(event.message)
            case "interaction_resolved":
                self.interactions.on_resolved(event.interaction_resolved)
            case "turn_started" if is_own:
                self._snapshots.begin(event.turn_id)
                turn = self.turns.on_started(event.turn_id)
                if not turn.is_prompted:
                    self._work.spawn(self._supervision.see_to_end(turn))
            case "turn_ended" if is_own:
                self.turns.on_ended(event.turn_id)
            case "turn_ended":
                self._settle()
        self._spending.observe(event)

    def _on_work_done(self) -> None:
        self.used_at = asyncio.get_running_loop().time()
        self._settle()

    def _settle(self) -> None:
        self._settled.set()
        self._settled.clear()
        self._on_settled()


async def _outcome(task: asyncio.Task[T]) -> T:
    """Waits for a call's work, which goes on even if the call is given up."""
    await asyncio.wait([task])
    if task.cancelled():
        raise CallError(Reason.ENGINE_UNAVAILABLE, "The session was closed during the call.")
    return task.result()
