"""Moves turns through their states, and gives engines their orders once those are on disk.

Each method is part of a transaction. All state is in the store, so a restart loses nothing.
"""

from functools import partial

from omniloop import v1
from omniloop.config.live import LiveConfig
from omniloop.failures import CANCELLED, Code, failed
from omniloop.service.status import CallError, Reason
from omniloop.vocabulary import PROTOCOL_VERSION
from router_service.engines.instance import Instance, Instances
from router_service.log.context import stored_context
from router_service.log.journal import Journal
from router_service.policy import permitted
from router_service.store import StoredTurn, Transaction, TurnState
from router_service.store.engines import Epoch

_CODES: dict[str, Code] = {
    Reason.ROUTE_UNAVAILABLE: Code.ROUTE_UNAVAILABLE,
    Reason.UNKNOWN_MODEL: Code.ROUTE_UNAVAILABLE,
    Reason.MCP_UNAVAILABLE: Code.MCP_UNAVAILABLE,
    Reason.UNKNOWN_MCP_SERVER: Code.MCP_UNAVAILABLE,
}


class Scheduler:
    """A session has one turn with an engine at a time. The others wait here."""

    def __init__(self, config: LiveConfig, journal: Journal, instances: Instances) -> None:
        self._config = config
        self._journal = journal
        self._instances = instances
        self._copying: set[str] = set()

    def advance(self, transaction: Transaction, session_id: str) -> None:
        """Hands a session's next turn over, if the session is free and its home is there."""
        tables = transaction.tables
        queue = tables.turns.pending(session_id)
        if any(turn.state != TurnState.QUEUED for turn in queue):
            return
        for turn in queue:
            if turn.cancelled:
                self._close(transaction, turn, CANCELLED)
                continue
            instance = self._instances.serving(tables.sessions.home_of(session_id) or "")
            if instance is None or self._hand(transaction, turn, instance):
                return

    def advance_home(self, transaction: Transaction, home_id: str) -> None:
        """Hands over what has been waiting for a home."""
        for session_id, waits_for in transaction.tables.turns.waiting():
            if waits_for == home_id:
                self.advance(transaction, session_id)

    def cancel(self, transaction: Transaction, turn: StoredTurn) -> None:
        """Marks a turn as cancelled, which stands until it has ended."""
        transaction.tables.turns.cancel(turn)
        self.stop(transaction, turn.epoch, turn.session_id, turn.id)

    def stop(self, transaction: Transaction, epoch: str, session_id: str, turn_id: str) -> None:
        """Tells an epoch to stop a turn."""
        if instance := self._instances.by_epoch.get(epoch):
            order = v1.CancelTurn(session_id=session_id, turn_id=turn_id)
            give(transaction, instance, v1.AttachRequest(cancel_turn=order))

    def delete_native(self, transaction: Transaction, session_id: str, home_id: str) -> None:
        """Has a home delete a session's native state, now or when it is next reached."""
        transaction.tables.deletions.add(session_id, home_id)
        for instance in self._instances.on_home(home_id):
            give(transaction, instance, v1.AttachRequest(delete_session=session_id))

    def begin_copy(self, transaction: Transaction, session_id: str, home_id: str) -> None:
        """Notes a fork's native state as owed, so that it goes if the router dies meanwhile."""
        transaction.tables.deletions.add(session_id, home_id)
        self._copying.add(session_id)

    def end_copy(self, transaction: Transaction, session_id: str, home_id: str) -> None:
        """Has that state deleted, unless it has become a session."""
        self._copying.discard(session_id)
        if transaction.tables.sessions.home_of(session_id) is None:
            self.delete_native(transaction, session_id, home_id)

    def greet(self, transaction: Transaction, instance: Instance) -> v1.Hello:
        """What opens a stream. The orders that the last stream may have lost follow it."""
        tables = transaction.tables
        epoch = Epoch(instance.epoch, instance.identity.engine, instance.address)
        instance.seniority = tables.epochs.meet(epoch)
        for turn in tables.turns.held_by(epoch.id):
            if turn.cancelled:
                self.stop(transaction, epoch.id, turn.session_id, turn.id)
            elif turn.state == TurnState.HANDED and not self._hand(transaction, turn, instance):
                self.advance(transaction, turn.session_id)
        for session_id in tables.deletions.owed_by(instance.home_id):
            if session_id not in self._copying:
                give(transaction, instance, v1.AttachRequest(delete_session=session_id))
        return v1.Hello(
            protocol_version=PROTOCOL_VERSION,
            epoch=epoch.id,
            cursor=tables.epochs.cursor(epoch.id),
            open_turn_ids=[turn.id for turn in tables.turns.held_by(epoch.id)],
        )

    def take_back(self, transaction: Transaction, epoch: str, turn_id: str) -> None:
        """Queues a turn again that an epoch has refused."""
        for turn in transaction.tables.turns.held_by(epoch):
            if turn.id == turn_id and turn.state == TurnState.HANDED:
                transaction.tables.turns.hand(turn, None)
                self.advance(transaction, turn.session_id)

    def fence(self, transaction: Transaction, epoch: str, why: str) -> None:
        """Closes an epoch's turns. Whatever it still says of them is dropped."""
        turns = transaction.tables.turns.held_by(epoch)
        for turn in sorted(turns, key=lambda turn: turn.state != TurnState.STARTED):
            ended = CANCELLED if turn.cancelled else failed(Code.ENGINE_CRASHED, why)
            self._close(transaction, turn, ended)
            self.stop(transaction, epoch, turn.session_id, turn.id)
        for turn in turns:
            self.advance(transaction, turn.session_id)

    def give_up(self, transaction: Transaction, session_id: str, turn_id: str, why: str) -> None:
        """Fails a turn whose home is not there, if it is still its session's next."""
        self.advance(transaction, session_id)
        queue = transaction.tables.turns.pending(session_id)
        if (
            queue
            and queue[0].id == turn_id
            and all(turn.state == TurnState.QUEUED for turn in queue)
        ):
            self._close(transaction, queue[0], failed(Code.ENGINE_UNAVAILABLE, why))
            self.advance(transaction, session_id)

    def _hand(self, transaction: Transaction, turn: StoredTurn, instance: Instance) -> bool:
        """Gives a turn to an instance, or ends it if the config no longer allows it."""
        tables, config = transaction.tables, self._config.get()
        stored = tables.sessions.get(turn.session_id)
        prompt = tables.turns.prompt(turn)
        try:
            permitted.check_prompt(prompt, instance.identity)
            permitted.check_workspace(config.router, stored.session.cwd)
            setup = permitted.session_setup(config, stored, instance.identity)
        except CallError as error:
            code = _CODES.get(error.reason, Code.INVALID_REQUEST)
            self._close(transaction, turn, failed(code, str(error)))
            return False
        order = v1.StartTurn(
            session=setup,
            turn_id=turn.id,
            content=prompt.content,
            attachments=tables.attachments.load_for(prompt.content),
            traceparent=turn.traceparent,
            result_schema=prompt.result_schema,
            budget=prompt.budget,
        )
        if stored.session.context_tokens and not stored.has_history:
            # Until a model has replied, nobody knows what the engine has kept. So it starts anew.
            order.context = stored_context(tables, stored.session).text
            tables.turns.clear_checkpoints(turn.session_id)
        tables.turns.hand(turn, instance.epoch)
        give(transaction, instance, v1.AttachRequest(start_turn=order))
        return True

    def _close(self, transaction: Transaction, turn: StoredTurn, ended: v1.TurnEnded) -> None:
        log = self._journal.log(transaction, turn.session_id)
        if turn.state == TurnState.STARTED:
            log.close_turn(ended)
        elif log.turn is None:
            log.close_unstarted(turn, ended)
        else:
            # The engine began a turn of its own first, so this one cannot have begun.
            transaction.tables.turns.hand(turn, None)


def give(transaction: Transaction, instance: Instance, order: v1.AttachRequest) -> None:
    """Sends an order once the transaction is on disk."""
    transaction.on_commit.append(partial(instance.orders.put_nowait, order))
