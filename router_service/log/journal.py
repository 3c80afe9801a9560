"""Appends to logs: it numbers events, holds them to the grammar, and keeps the views in step."""

from functools import partial

from omniloop import grammar, v1
from omniloop.limits import MAX_EVENT_BYTES
from router_service import observability
from router_service.log.watchers import Watchers
from router_service.store import StoredTurn, Tables, Transaction, TurnState
from router_service.store.events import MAX_RUN_BYTES, Run


class Log:
    """The end of one session's log, as the transaction in progress sees it."""

    def __init__(self, transaction: Transaction, session_id: str, home_id: str) -> None:
        self.session_id = session_id
        self.home_id = home_id
        self.transaction = transaction
        self.turn: grammar.Turn | None = None
        self.epoch = ""
        """The epoch that runs the open turn."""
        self._tables: Tables = transaction.tables
        self._last_seq = self._tables.events.last_seq(session_id)
        self._run = v1.WatchResponse()
        self._run_bytes = 0
        self._recall_turn()

    def begin_turn(self, event: v1.Event, epoch: str) -> None:
        """Appends a `turn_started`. No turn may be open."""
        self.flush()
        self._store(event)
        self.turn, self.epoch = grammar.Turn(event.turn_id), epoch
        self._tables.turns.start(self.session_id, event.turn_id, epoch, event.seq)
        self._tables.sessions.touch(self.session_id)

    def append(self, event: v1.Event, kind: str | None) -> None:
        """Appends any other event, or raises `GrammarError` and leaves the log as it was."""
        size = event.ByteSize()
        if size > MAX_EVENT_BYTES:
            raise grammar.GrammarError(f"an event has at most {MAX_EVENT_BYTES:,} bytes")
        self._append(event, kind, size)

    def say(self, event: v1.Event) -> None:
        """Appends an event of the router's own, in the open turn if there is one."""
        event.turn_id = self.turn.id if self.turn else ""
        event.time.GetCurrentTime()
        # Never refused for its size, since a turn must end whatever its engine has put in it.
        self._append(event, event.WhichOneof("kind"), event.ByteSize())

    def close_turn(self, ended: v1.TurnEnded) -> None:
        """Ends the open turn for an engine that will not, closing all that it left open."""
        assert self.turn
        final = v1.TurnEnded()
        final.CopyFrom(ended)
        final.usage.CopyFrom(self.turn.usage)
        for event in self.turn.closing_events(final):
            self.say(event)

    def close_unstarted(self, turn: StoredTurn, ended: v1.TurnEnded) -> None:
        """Logs the whole of a turn that no engine has logged. No turn may be open."""
        start = v1.Event(turn_id=turn.id, turn_started=v1.TurnStarted(origin=v1.TURN_ORIGIN_PROMPT))
        start.time.GetCurrentTime()
        content = self._tables.turns.prompt(turn).content
        self.begin_turn(start, turn.epoch)
        self.say(v1.Event(message=grammar.user_message(content, "user")))
        self.close_turn(ended)

    def adopt(self, event: v1.Event) -> None:
        """Appends an event of an imported log, which keeps the grammar. No engine had a part."""
        if event.HasField("turn_started"):
            self.flush()
        self._store(event, event.ByteSize())
        if event.HasField("turn_started"):
            self._tables.turns.start(self.session_id, event.turn_id, "", event.seq)
        elif event.HasField("message"):
            self._tables.messages.add(self.session_id, event)
        elif event.HasField("turn_ended"):
            self.flush()
            self._tables.turns.end(self.session_id, event.turn_id, event.turn_ended, event.seq)

    def flush(self) -> None:
        """Writes the events that have gathered, as one row."""
        if count := len(self._run.events):
            first_seq = self._last_seq - count + 1
            data = self._run.SerializeToString()
            self._tables.events.add(Run(self.session_id, first_seq, self._last_seq, data))
            self._run, self._run_bytes = v1.WatchResponse(), 0

    def _append(self, event: v1.Event, kind: str | None, size: int) -> None:
        if self.turn:
            try:
                self.turn.accept(event)
            except grammar.GrammarError:
                self.flush()
                self._recall_turn()
                raise
        self._store(event, size)
        if kind == "message":
            self._note_message(event)
        elif kind == "turn_ended":
            self._note_end(event)
        elif self.turn and kind in ("interaction_requested", "interaction_resolved"):
            count = len(self.turn.open_interactions)
            self._tables.turns.note_interactions(self.session_id, self.turn.id, count)

    def _store(self, event: v1.Event, size: int = 0) -> None:
        if self._run_bytes + size > MAX_RUN_BYTES:
            self.flush()
        self._last_seq = event.seq = self._last_seq + 1
        event.session_id = ""
        self._run.events.append(event)
        self._run_bytes += size

    def _note_message(self, event: v1.Event) -> None:
        self._tables.messages.add(self.session_id, event)
        if event.message.source.kind == "model" and not event.message.interrupted:
            self._tables.sessions.note_history(self.session_id)

    def _note_end(self, event: v1.Event) -> None:
        self.flush()
        self.turn, self.epoch = None, ""
        self._tables.turns.end(self.session_id, event.turn_id, event.turn_ended, event.seq)
        self._tables.sessions.add_usage(self.session_id, event.turn_ended.usage)
        engine = self._tables.sessions.get(self.session_id).session.engine
        turn = self._tables.turns.find(self.session_id, event.turn_id)
        assert turn
        report = partial(observability.turn_ended, engine, turn, event.turn_ended)
        self.transaction.on_commit.append(report)

    def _recall_turn(self) -> None:
        for turn in self._tables.turns.pending(self.session_id):
            if turn.state == TurnState.STARTED:
                self.turn, self.epoch = grammar.Turn(turn.id), turn.epoch
                for event in self._tables.events.all_after(self.session_id, turn.first_seq):
                    self.turn.accept(event)


class Journal:
    """Keeps the logs that have an open turn at hand. It can rebuild any of them from the store."""

    def __init__(self, watchers: Watchers) -> None:
        self._watchers = watchers
        self._logs: dict[str, Log] = {}

    def find(self, transaction: Transaction, session_id: str) -> Log | None:
        """A session's log, to append to in this transaction. None if there is no such session."""
        log = self._logs.get(session_id)
        if log and log.transaction is transaction:
            return log
        if log is None:
            home_id = transaction.tables.sessions.home_of(session_id)
            if home_id is None:
                return None
            log = self._logs[session_id] = Log(transaction, session_id, home_id)
        log.transaction = transaction
        transaction.at_end.append(partial(self._finish, log))
        transaction.on_rollback.append(partial(self._logs.pop, session_id, None))
        transaction.on_commit.append(partial(self._watchers.wake, session_id))
        return log

    def log(self, transaction: Transaction, session_id: str) -> Log:
        """The log of a session that exists."""
        log = self.find(transaction, session_id)
        assert log
        return log

    def forget(self, transaction: Transaction, session_id: str) -> None:
        """Lets go of a session that is being deleted, and tells its watchers."""
        self._logs.pop(session_id, None)
        transaction.on_commit.append(partial(self._watchers.wake, session_id))

    def _finish(self, log: Log) -> None:
        log.flush()
        if log.turn is None:
            del self._logs[log.session_id]
