"""One session that this process holds: its turns, one at a time, each to its end."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import structlog

from omniloop import grammar, v1
from omniloop.errors import OmniloopError
from omniloop.failures import CANCELLED, Code, failed
from omniloop.kit import reports
from omniloop.kit.driver import HOW_TO_SEND_AS_TEXT, EngineError, Prompt, TurnOverError
from omniloop.kit.events.session_log import SessionLog
from omniloop.kit.events.tracing import SessionTracer
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session.budget import Budgets
from omniloop.kit.session.connection import Connection
from omniloop.kit.session.connector import Connector
from omniloop.kit.session.interactions import Interactions
from omniloop.kit.session.requests import FullSpec, read_prompt
from omniloop.kit.session.results import ResultCheck
from omniloop.kit.session.turn import Turn
from omniloop.service.status import CallError, Reason
from omniloop.service.tasks import Tasks, first_of

T = TypeVar("T")

_REMEMBERED_TURNS = 16
_ALWAYS_RESERVED = {
    "clear": "To start afresh, make a new session.",
    "model": "To change the model, use UpdateSession (omniloop run -s SESSION -m MODEL).",
}

log = structlog.get_logger()


class Session:
    """Runs a session's turns on its engine, and sees that each ends whatever the engine does."""

    def __init__(self, runtime: Runtime, session_id: str, make_room: Callable[[], None]) -> None:
        self.id = session_id
        self.record = runtime.record(session_id)
        self.interactions = Interactions(runtime.redactor)
        self.used_at = time.monotonic()
        self.has_run = False
        self.has_logged = False
        self._runtime = runtime
        self._make_room = make_room
        self._log = SessionLog(session_id, runtime.outbox, runtime.redactor, self._on_event)
        self._connector = Connector(runtime, self.record, self._new_connection)
        self._budgets = Budgets(self._log, self._stop_spender)
        self._tracer = SessionTracer(runtime.engine.id)
        self._turns: dict[str, Turn] = {}
        self._recent_turn_ids: deque[str] = deque(maxlen=_REMEMBERED_TURNS)
        self._unwanted_turn_ids: set[str] = set()
        self._tasks = Tasks()
        self._stoppers = Tasks()
        self._in_order = asyncio.Lock()

    @property
    def connection(self) -> Connection | None:
        """The latest one, which may be opening or closed."""
        return self._connector.latest

    @property
    def is_open(self) -> bool:
        """Whether it has a conversation, or is opening one."""
        return self._connector.live is not None

    @property
    def is_busy(self) -> bool:
        """Whether a turn, a subagent or a call is in progress."""
        return bool(self._tasks or self._stoppers) or self._log.has_running_subagents

    @property
    def is_idle(self) -> bool:
        """Whether closing it would end nothing."""
        live = self._connector.live
        return not self.is_busy and not (live and live.conversation.has_background_work)

    @property
    def _running(self) -> Turn | None:
        return self._turns[self._log.main.turn.id] if self._log.main.turn else None

    def knows(self, turn_id: str) -> bool:
        """Whether this process has taken the turn already."""
        return turn_id in self._turns or turn_id in self._recent_turn_ids

    def start_turn(self, order: v1.StartTurn) -> None:
        """Runs a prompt, after any turn in progress."""
        self.has_run = True
        turn = self._turns[order.turn_id] = Turn(order.turn_id, prompted=True)
        self._tasks.spawn(self._run_prompt(turn, order))

    def stop_turn(self, turn_id: str, verdict: v1.TurnEnded = CANCELLED) -> None:
        """Ends a turn with this verdict, or withdraws it if it has not begun."""
        if (turn := self._turns.get(turn_id)) and not turn.stop.is_set():
            if turn.begun:
                self._log.main.verdict = verdict
            turn.stop.set()

    def stop_unlisted(self, open_turn_ids: Sequence[str]) -> None:
        """Stops the turns that the router knew of, and has closed in our absence."""
        router_has_start = self._log.main.started_at <= self._runtime.outbox.acknowledged
        for turn in list(self._turns.values()):
            if turn.id not in open_turn_ids and (turn.prompted or router_has_start):
                self.stop_turn(turn.id)
        for subagent in self._log.subagents.values():
            router_has_start = subagent.started_at <= self._runtime.outbox.acknowledged
            if subagent.turn and router_has_start and subagent.turn.id not in open_turn_ids:
                self.stop_subagent(subagent.turn.id)

    def stop_subagent(self, turn_id: str) -> bool:
        """Stops a subagent's turn. False if there is no such turn."""
        if not self._log.has_subagent_turn(turn_id):
            return False
        if turn_id not in self._unwanted_turn_ids:
            self._unwanted_turn_ids.add(turn_id)
            self._tasks.spawn(self._kill_subagent(turn_id))
        return True

    async def steer(self, request: v1.SteerTurnRequest) -> None:
        """Adds to the running turn, once for each message id."""
        turn = self._turns.get(request.turn_id)
        if turn is None:
            raise _turn_over()
        if request.message_id not in turn.steers:
            turn.steers[request.message_id] = self._tasks.spawn(self._steer(turn, request))
        await _outcome(turn.steers[request.message_id])

    def warm(self, setup: v1.SessionSetup) -> None:
        """Opens the conversation ahead of a prompt."""
        self._tasks.spawn(self._connect(setup))

    async def inspect(self, setup: v1.SessionSetup) -> v1.InspectSessionResponse:
        """What the engine has loaded."""
        return await _outcome(self._tasks.spawn(self._inspect(setup)))

    def release(self) -> None:
        """Closes an idle conversation. The next prompt reopens it."""
        if live := self._connector.live:
            live.begin_close(gently=True)

    def abandon(self, code: Code, message: str) -> None:
        """Kills the conversation and fails what it was doing."""
        for turn_id in list(self._turns):
            self.stop_turn(turn_id, failed(code, message))
        if self.connection:
            self.connection.lost(code, message)

    async def shut(self, verdict: v1.TurnEnded) -> None:
        """Ends everything now, and waits until the native side is gone."""
        gently = not self.is_busy
        await self._tasks.cancel()
        self._log.main.end(verdict)
        for turn in list(self._turns.values()):
            self._refuse(turn)
        if self.connection:
            self.connection.begin_close(gently=gently, subagents_end=verdict)
            await self.connection.closed()

    def takes_end(self, done: reports.TurnDone) -> bool:
        """A turn with a schema completes only with a value that fits it. See `TurnRules`."""
        turn = self._running
        if not (turn and turn.result_check and done.outcome == "completed") or turn.is_over:
            return False
        self._log.main.apply(reports.ReplyDone())
        if completed := turn.result_check.judge():
            self._log.main.end(completed, done.checkpoint)
        else:
            assert self.connection
            self.connection.expects_turn_end = False
            turn.delivered.clear()
            turn.delivery = self._tasks.spawn(self._correct(turn, turn.delivery, done.checkpoint))
        return True

    async def before_model_call(self, subagent: str | None) -> None:
        """Holds back a call that its budget does not cover. See `TurnRules`."""
        await self._budgets.before_model_call(subagent)

    def _stop_spender(self, turn_id: str, verdict: v1.TurnEnded) -> None:
        if turn_id in self._turns:
            self.stop_turn(turn_id, verdict)
        elif subagent := self._log.with_turn(turn_id):
            subagent.verdict = verdict
            self.stop_subagent(turn_id)

    async def _run_prompt(self, turn: Turn, order: v1.StartTurn) -> None:
        work = self._tasks.spawn(self._take_turn(turn, order))
        await first_of(turn.stop, turn.ended)
        if not turn.begun:
            work.cancel()
            self._refuse(turn)

    async def _take_turn(self, turn: Turn, order: v1.StartTurn) -> None:
        async with self._in_order:
            problem = await self._lock()
            await self._between_turns()
            if turn.stop.is_set():
                return
            # It runs after the lines below, but before the outbox that they wake: the engine gets
            # its prompt first, and the turn's opening events go as one batch.
            turn.delivery = None if problem else self._tasks.spawn(self._deliver(turn, order))
            self._budgets.open_account(order.budget)
            self._tracer.continue_trace(order.traceparent)
            self._log.main.begin(turn.id, v1.TURN_ORIGIN_PROMPT)
            self._log.main.emit(v1.Event(message=grammar.user_message(order.content, "user")))
            if turn.delivery is None:
                assert problem
                self._log.main.end(problem)
                return
            if self.connection:
                self.connection.expects_turn_end = False
            try:
                await self._supervise(turn)
                if turn.sent:
                    # The driver may have more to do for this prompt, before it gets the next.
                    await asyncio.wait([turn.delivery], timeout=self._runtime.config.cancel_seconds)
            finally:
                turn.delivery.cancel()

    async def _between_turns(self) -> None:
        while running := self._running:
            await running.ended.wait()

    async def _kill_subagent(self, turn_id: str) -> None:
        # No engine stops a subagent alone, and the session's own turn is not to blame.
        await self._between_turns()
        self._unwanted_turn_ids.discard(turn_id)
        if self.connection and self._log.has_subagent_turn(turn_id):
            self.connection.begin_close(gently=False)

    async def _lock(self) -> v1.TurnEnded | None:
        try:
            async with asyncio.timeout(self._runtime.config.stall_seconds):
                await self.record.lock()
        except TimeoutError:
            message = "Another process of this engine holds the session, and has not let go."
            return failed(Code.ENGINE_UNAVAILABLE, message)
        except OmniloopError as error:
            return _ending(error)
        return None

    async def _deliver(self, turn: Turn, order: v1.StartTurn) -> None:
        try:
            prompt = read_prompt(order.content, order.attachments)
            self._refuse_reserved(prompt)
            prompt = replace(prompt, context=order.context)
            if order.result_schema:
                turn.result_check = ResultCheck(order.result_schema)
                prompt = replace(prompt, text=f"{prompt.text}\n\n{turn.result_check.request}")
            if not self.record.claim_turn(turn.id):
                raise EngineError(Code.ENGINE_CRASHED, "An earlier process had started this turn.")
            if order.context:
                await asyncio.shield(self._tasks.spawn(self._connector.discard_native_state()))
            connection = await self._connected(order.session)
            if turn.is_over:
                return
            if not connection.alive:
                raise EngineError(Code.ENGINE_CRASHED, "The engine's process ended as it started.")
            connection.save_native_ref()
            route = connection.route(order.session.route_reason)
            self._log.main.emit(v1.Event(route_selected=route))
            await self._send(turn, connection, prompt)
        except Exception as error:
            self._fail(turn, error)

    async def _correct(
        self, turn: Turn, earlier: asyncio.Task[None] | None, checkpoint: str
    ) -> None:
        """Prompts the engine again, within the same turn."""
        connection = self.connection
        assert connection
        assert earlier
        assert turn.result_check
        try:
            await earlier
            turn.delivered.clear()
            words = await turn.result_check.objection()
            if turn.ended.is_set():
                return
            if isinstance(words, v1.TurnEnded):
                self._log.main.end(words, checkpoint)
                return
            if turn.stop.is_set() or not self._budgets.admits_step(turn.id):
                self._log.main.end(CANCELLED, checkpoint)
                return
            if not connection.alive:
                raise EngineError(Code.ENGINE_CRASHED, "The engine's process ended in mid-turn.")
            content = [v1.ContentBlock(text=self._runtime.redactor.clean(words))]
            self._log.main.emit(v1.Event(message=grammar.user_message(content, "correction")))
            await self._send(turn, connection, Prompt(words))
        except Exception as error:
            self._fail(turn, error)

    async def _send(self, turn: Turn, connection: Connection, prompt: Prompt) -> None:
        turn.sent = connection.expects_turn_end = True
        await connection.conversation.prompt(replace(prompt, is_metered=self._budgets.is_metered))
        turn.delivered.set()

    def _fail(self, turn: Turn, error: Exception) -> None:
        if not turn.ended.is_set():
            if turn.sent and self.connection and not isinstance(error, EngineError):
                self.connection.begin_close(gently=False)
            self._log.main.end(_ending(error))

    async def _connected(self, setup: v1.SessionSetup) -> Connection:
        # Shielded, since a cancelled turn is no reason to waste a start.
        return self._connector.ready(setup) or await asyncio.shield(
            self._tasks.spawn(self._connect(setup))
        )

    async def _connect(self, setup: v1.SessionSetup) -> Connection:
        connection = await self._connector.connect(setup)
        self.used_at = time.monotonic()
        return connection

    def _new_connection(self, spec: FullSpec) -> Connection:
        self._make_room()
        connection = Connection(
            self._runtime, spec, self.record, self._log, self.interactions, self._stoppers, self
        )
        connection.expects_turn_end = self._log.main.turn is None
        return connection

    async def _supervise(self, turn: Turn) -> None:
        config = self._runtime.config
        begun_at = time.monotonic()
        while not turn.is_over:
            heard_at = max(begun_at, self.connection.heard_at if self.connection else 0)
            patience = heard_at + config.stall_seconds - time.monotonic()
            state = self._log.main.turn
            if patience > 0:
                await first_of(turn.stop, turn.ended, timeout=patience)
            elif state and (state.open_calls or state.open_interactions):
                begun_at = time.monotonic()
            else:
                message = f"The engine was silent for {config.stall_seconds:g} s."
                self.stop_turn(turn.id, failed(Code.STALLED, message))
        if turn.sent and not turn.ended.is_set():
            await self._interrupt(turn)
        if not turn.ended.is_set():
            self._log.main.end(CANCELLED)

    async def _interrupt(self, turn: Turn) -> None:
        connection = self.connection
        assert connection
        try:
            async with asyncio.timeout(self._runtime.config.cancel_seconds):
                await turn.until_delivered()
                if not turn.ended.is_set():
                    await connection.conversation.interrupt()
                    await turn.ended.wait()
        except Exception as error:
            log.warning("interrupt_ignored", session_id=self.id, turn_id=turn.id, why=repr(error))
            connection.begin_close(gently=False)
            await connection.closed()

    async def _steer(self, turn: Turn, request: v1.SteerTurnRequest) -> None:
        prompt = read_prompt(request.content, request.attachments)
        self._refuse_reserved(prompt)
        await turn.until_delivered(turn.stop)
        if turn.is_over or not self.connection:
            raise _turn_over()
        try:
            await self.connection.conversation.steer(prompt)
        except TurnOverError:
            raise _turn_over() from None
        if turn.ended.is_set():
            raise _turn_over()
        message = grammar.user_message(request.content, "steer", request.message_id)
        self._log.main.emit(v1.Event(message=message))

    async def _inspect(self, setup: v1.SessionSetup) -> v1.InspectSessionResponse:
        if self._turns:
            # A turn keeps the spec that it began with, so this must not reopen under it.
            turn = next(iter(self._turns.values()))
            await turn.until_delivered()
        connection = (self._turns and self._connector.ready()) or await self._connected(setup)
        commands, files = await connection.conversation.inspect()
        reserved = {*_ALWAYS_RESERVED, *self._runtime.engine.reserved_commands}
        allowed = [command for command in commands if command.name not in reserved]
        return v1.InspectSessionResponse(commands=allowed, context_files=files)

    def _refuse_reserved(self, prompt: Prompt) -> None:
        name = prompt.command[0].lower() if prompt.command else ""
        if name in _ALWAYS_RESERVED or name in self._runtime.engine.reserved_commands:
            message = f"/{name} would put omniloop's record out of step with the engine."
            parts = (message, _ALWAYS_RESERVED.get(name), HOW_TO_SEND_AS_TEXT)
            raise EngineError(Code.INVALID_REQUEST, " ".join(filter(None, parts)))

    def _refuse(self, turn: Turn) -> None:
        if self._turns.pop(turn.id, None):
            turn.ended.set()
            self._runtime.outbox.add(v1.OutboxEntry(turn_refused=turn.id), self.id)

    def _on_event(self, event: v1.Event) -> None:
        self.has_logged = True
        self._tracer.observe(event)
        kind = event.WhichOneof("kind")
        if kind == "message" and event.session_id == self.id:
            if self._running and self._running.result_check:
                self._running.result_check.observe(event.message)
        elif kind == "interaction_resolved":
            self.interactions.on_resolved(event.interaction_resolved)
        elif kind == "turn_started" and event.session_id == self.id:
            turn = self._turns.setdefault(event.turn_id, Turn(event.turn_id, prompted=False))
            turn.begun = True
            if not turn.prompted:
                turn.sent = True
                turn.delivered.set()
                self._tasks.spawn(self._supervise(turn))
        elif kind == "turn_ended" and event.session_id == self.id:
            self._turns.pop(event.turn_id).ended.set()
            self._recent_turn_ids.append(event.turn_id)
            self.used_at = time.monotonic()
            if self.connection:
                self.connection.expects_turn_end = True
        self._budgets.observe(event)


async def _outcome(task: asyncio.Task[T]) -> T:
    """Waits for a call's work, which outlives the call. If the work is cancelled, it says so."""
    await asyncio.wait([task])
    if task.cancelled():
        raise CallError(Reason.ENGINE_UNAVAILABLE, "The session was closed during the call.")
    return task.result()


def _turn_over() -> CallError:
    return CallError(Reason.TURN_NOT_RUNNING, "The turn is over. Send a prompt instead.")


def _ending(error: Exception) -> v1.TurnEnded:
    if isinstance(error, EngineError):
        return failed(error.code, str(error))
    if isinstance(error, CallError):
        return failed(Code.INVALID_REQUEST, str(error))
    if isinstance(error, OmniloopError):
        return failed(Code.ENGINE_ERROR, str(error))
    log.error("driver_failed", exc_info=error)
    return failed(Code.ENGINE_ERROR, f"The engine's driver failed: {error!r}")
