"""Gives the engine a turn's words: its prompt, any corrections, and its steers."""

from dataclasses import replace

import structlog

from omniloop import grammar, v1
from omniloop.errors import OmniloopError
from omniloop.failures import CANCELLED, Code, failed
from omniloop.kit.driver import NO_CREDENTIAL, EngineError, Prompt, TurnOverError
from omniloop.kit.events.transcript import Transcript
from omniloop.kit.serving.runtime import Runtime
from omniloop.kit.session import phases
from omniloop.kit.session.budget import Spending
from omniloop.kit.session.commands import refuse_reserved
from omniloop.kit.session.connection import Connection
from omniloop.kit.session.connector import Connector
from omniloop.kit.session.phases import Phase, Trigger
from omniloop.kit.session.record import SessionRecord
from omniloop.kit.session.requests import read_prompt
from omniloop.kit.session.results import ResultCheck
from omniloop.kit.session.turn import TakenTurn
from omniloop.kit.workspace.turn_snapshots import Snapshots
from omniloop.service.status import CallError, Reason
from omniloop.service.tasks import is_bug

_CORRECTING_OR_FINAL = {Phase.CORRECTING, Phase.STOPPED_CORRECTING, *phases.FINAL}
_RUNNING_OR_TOO_LATE = {Phase.RUNNING, *phases.STOPPED_OR_FINAL}

log = structlog.get_logger()


class Delivery:
    """Makes the calls of `Conversation.prompt` and `Conversation.steer` for one session."""

    def __init__(
        self,
        runtime: Runtime,
        record: SessionRecord,
        transcript: Transcript,
        connector: Connector,
        spending: Spending,
        snapshots: Snapshots,
    ) -> None:
        self._runtime = runtime
        self._record = record
        self._transcript = transcript
        self._connector = connector
        self._spending = spending
        self._snapshots = snapshots

    async def deliver(self, turn: TakenTurn, order: v1.StartTurn) -> None:
        """Sends the prompt, then a correction for each answer that misfits. Errors end the turn."""
        try:
            prompt = self._read(turn, order)
            connection = await self._open(turn, order)
            prompt = await connection.with_files(prompt)
            if not connection.holds_tools_back(prompt):
                await self._snapshots.before_write()
            if prompt.command is None and (news := await self._snapshots.take_news()):
                prompt = replace(prompt, text=f"{prompt.text}\n\n{news}")
            if turn.phase is not Phase.OPENING:
                return
            if not connection.alive:
                raise EngineError(Code.ENGINE_CRASHED, "The engine's process ended as it started.")
            route = connection.route(order.session.route_reason)
            route.key_source = order.session.key_source
            _check_payment(order, connection, route)
            self._spending.prices = connection.prices if connection.spec.route is None else ()
            connection.save_native_ref()
            await self._send(turn, connection, prompt, v1.Event(route_selected=route))
            if check := turn.result_check:
                while await turn.reaches(_CORRECTING_OR_FINAL) not in phases.FINAL:
                    await self._correct(turn, connection, check)
        except Exception as error:
            self._fail(turn, error)

    async def steer(self, turn: TakenTurn, request: v1.SteerTurnRequest) -> None:
        """Adds words to the turn as soon as the engine can take them, and logs them."""
        prompt = read_prompt(request.content, request.attachments)
        refuse_reserved(prompt, self._runtime.engine)
        phase = await turn.reaches(_RUNNING_OR_TOO_LATE)
        if phase is not Phase.RUNNING or not self._connector.latest:
            raise turn_over()
        try:
            prompt = await (connection := self._connector.latest).with_files(prompt)
            if turn.phase in phases.STOPPED_OR_FINAL:
                raise TurnOverError
            await connection.conversation.steer(prompt)
        except TurnOverError:
            raise turn_over() from None
        if turn.phase is Phase.ENDED:
            raise turn_over()
        message = grammar.user_message(request.content, "steer", request.message_id)
        self._transcript.emit(v1.Event(message=message))

    def _read(self, turn: TakenTurn, order: v1.StartTurn) -> Prompt:
        prompt = read_prompt(order.content, order.attachments)
        refuse_reserved(prompt, self._runtime.engine)
        text = prompt.text
        if order.result_schema:
            turn.result_check = ResultCheck(order.result_schema)
            text = f"{text}\n\n{turn.result_check.request}"
        return Prompt(text, prompt.images, order.context)

    async def _open(self, turn: TakenTurn, order: v1.StartTurn) -> Connection:
        if not self._record.claim_turn(turn.id):
            raise EngineError(Code.ENGINE_CRASHED, "An earlier process had started this turn.")
        if order.context:
            await self._connector.discard_native_state()
        try:
            return await self._connector.connect(order.session)
        except EngineError as error:
            if error.code is Code.AUTH and order.session.is_fallback:
                raise _no_login(order.session, str(error)) from error
            raise

    async def _correct(self, turn: TakenTurn, connection: Connection, check: ResultCheck) -> None:
        """Prompts the engine again within the same turn, or else ends the turn."""
        words = await check.objection()
        if turn.phase is Phase.ENDED:
            return
        if isinstance(words, v1.TurnEnded):
            self._transcript.end(words, check.checkpoint)
        elif turn.phase is Phase.STOPPED_CORRECTING or not self._spending.admits_step(turn.id):
            self._transcript.end(CANCELLED, check.checkpoint)
        elif not connection.alive:
            raise EngineError(Code.ENGINE_CRASHED, "The engine's process ended in mid-turn.")
        else:
            content = [v1.ContentBlock(text=self._runtime.redactor.clean(words))]
            said = v1.Event(message=grammar.user_message(content, "correction"))
            await self._send(turn, connection, Prompt(words), said)

    async def _send(
        self, turn: TakenTurn, connection: Connection, prompt: Prompt, first_event: v1.Event
    ) -> None:
        turn.advance(Trigger.SEND)
        self._transcript.emit(first_event)
        await connection.prompt(replace(prompt, is_metered=self._spending.is_metered))
        # A quick engine has finished before its driver returns.
        if phases.allows(turn.phase, Trigger.ACCEPT):
            turn.advance(Trigger.ACCEPT)

    def _fail(self, turn: TakenTurn, error: Exception) -> None:
        if turn.phase is Phase.ENDED:
            return
        connection = self._connector.latest
        if connection and turn.has_been(Phase.SENDING) and not isinstance(error, EngineError):
            connection.begin_close(gently=False)  # Nobody knows what the engine is doing now.
        self._transcript.end(ending_for(error))


def _check_payment(order: v1.StartTurn, connection: Connection, route: v1.RouteSelected) -> None:
    """Fails a turn before its first call, if nobody could pay for that or count what it costs."""
    if order.session.is_fallback and route.credential == NO_CREDENTIAL:
        raise _no_login(order.session, "The engine has no login of its own to fall back to.")
    if order.budget.max_cost and not connection.knows_cost:
        raise EngineError(
            Code.INVALID_REQUEST,
            f"max_cost cannot be kept, because the price of the model {route.model!r} is not "
            "known. On a route, you can give it as `price` in the route's overrides.",
        )


def _no_login(setup: v1.SessionSetup, words: str) -> EngineError:
    return EngineError(Code.AUTH, f"{setup.route_reason} {words}")


def turn_over() -> CallError:
    """Returns the error for a steer that came too late."""
    return CallError(Reason.TURN_NOT_RUNNING, "The turn is over. Send a prompt instead.")


def ending_for(error: Exception) -> v1.TurnEnded:
    """Returns the end of a turn that this error has failed. It logs an error that is a bug."""
    if is_bug(error):
        log.error("driver_failed", exc_info=error)
    if isinstance(error, EngineError):
        return failed(error.code, str(error))
    if isinstance(error, CallError):
        return failed(Code.INVALID_REQUEST, str(error))
    if isinstance(error, OmniloopError):
        return failed(Code.ENGINE_ERROR, str(error))
    return failed(Code.ENGINE_ERROR, f"The engine's driver failed: {error!r}")
