"""Appends to logs. It numbers events, holds them to the grammar, and keeps the tables in step."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from omniloop import grammar, v1
from omniloop.limits import MAX_EVENT_BYTES
from omniloop.vocabulary import NATIVE_ROUTE
from router_service import observability
from router_service.log.watchers import Watchers
from router_service.log.webhooks import Webhooks
from router_service.store import Store, StoredTurn, Tables, Transaction, TurnState
from router_service.store.events import MAX_RUN_BYTES, Run


@dataclass
class _Replay:
    """What an open turn has left open, as of one of its events."""

    turn: grammar.Turn
    seq: int

    @classmethod
    def from_start(cls, stored: StoredTurn) -> "_Replay":
        return cls(grammar.Turn(stored.id), stored.first_seq)

    def catch_up(self, tables: Tables, session_id: str) -> None:
        for event in tables.events.all_after(session_id, self.seq):
            self.turn.accept(event)
            self.seq = event.seq


class LogWriter:
    """Appends to one session's log, in the transaction that is in progress."""

    def __init__(
        self,
        transaction: Transaction,
        session_id: str,
        home_id: str,
        webhooks: Webhooks | None = None,
    ) -> None:
        self.session_id = session_id
        self.home_id = home_id
        self.transaction = transaction
        self.turn: grammar.Turn | None = None
        self.epoch = ""
        """This epoch runs the open turn."""
        self._webhooks = webhooks
        self._tables: Tables = transaction.tables
        self._last_seq = self._tables.events.last_seq(session_id)
        self._run = v1.WatchResponse()
        self._run_bytes = 0

    def recall_turn(self, head_start: _Replay | None = None) -> None:
        """Reads what the open turn has left open, if the session has such a turn."""
        for stored in self._tables.turns.pending(self.session_id):
            if stored.state == TurnState.STARTED:
                replay = _Replay.from_start(stored)
                if head_start and head_start.turn.id == stored.id:
                    replay = head_start
                replay.catch_up(self._tables, self.session_id)
                self.turn, self.epoch = replay.turn, stored.epoch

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
        content = self._tables.turns.prompt(turn).content
        self.begin_turn(_start_of(turn), turn.epoch)
        self.say(v1.Event(message=grammar.user_message(content, "user")))
        self.close_turn(ended)

    def adopt(self, event: v1.Event) -> None:
        """Appends an event without checking it, as for an imported log that has been checked."""
        if event.HasField("turn_started"):
            self.flush()
        self._store(event, event.ByteSize())
        if event.HasField("turn_started"):
            self._tables.turns.start(self.session_id, event.turn_id, "", event.seq)
        elif event.HasField("message"):
            self._tables.messages.add(self.session_id, event)
        elif event.HasField("turn_ended"):
            self.flush()
            # Its checkpoint points into no native state of this session's.
            ended = v1.TurnEnded(reason=event.turn_ended.reason, failure=event.turn_ended.failure)
            self._tables.turns.end(self.session_id, event.turn_id, ended, event.seq)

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
                self.recall_turn()
                raise
        self._store(event, size)
        if self._webhooks and kind in ("turn_ended", "interaction_requested"):
            self._webhooks.note(self.transaction, self.session_id, event)
        if kind == "message":
            self._note_message(event)
        elif kind == "turn_ended":
            self._note_end(event)
        elif self.turn and kind in ("interaction_requested", "interaction_resolved"):
            self._tables.turns.note_interactions(self.session_id, self.turn)
            if rules := event.interaction_resolved.response.decision.remember:
                self._tables.sessions.add_allow_rules(self.session_id, rules)

    def _store(self, event: v1.Event, size: int = 0) -> None:
        if self._run_bytes + size > MAX_RUN_BYTES:
            self.flush()
        self._last_seq = event.seq = self._last_seq + 1
        # The event keeps its session's id, since ingest may have to take it a second time.
        session_id, event.session_id = event.session_id, ""
        self._run.events.append(event)
        event.session_id = session_id
        self._run_bytes += size

    def _note_message(self, event: v1.Event) -> None:
        self._tables.messages.add(self.session_id, event)
        if event.message.source.kind == "model" and not event.message.interrupted:
            self._tables.sessions.note_history(self.session_id)

    def _note_end(self, event: v1.Event) -> None:
        self.flush()
        source = self.turn.source if self.turn else v1.Source()
        self.turn, self.epoch = None, ""
        self._tables.turns.end(self.session_id, event.turn_id, event.turn_ended, event.seq)
        self._tables.sessions.note_end(self.session_id, event.turn_ended)
        session = self._tables.sessions.get(self.session_id).session
        model = "/".join(filter(None, (source.provider, source.model))) or session.model
        self._tables.usage.add(self.session_id, model or NATIVE_ROUTE, event.turn_ended.usage)
        turn = self._tables.turns.find(self.session_id, event.turn_id)
        assert turn
        report = partial(observability.turn_ended, session.engine, turn, event.turn_ended)
        self.transaction.on_commit.append(report)


class LogWriters:
    """Keeps a writer for each session with an open turn. It can rebuild any from the store."""

    def __init__(self, store: Store, watchers: Watchers, webhooks: Webhooks) -> None:
        self._store = store
        self._webhooks = webhooks
        self._watchers = watchers
        self._writers: dict[str, LogWriter] = {}
        self._unflushed: set[LogWriter] = set()

    def find(
        self, transaction: Transaction, session_id: str, head_start: _Replay | None = None
    ) -> LogWriter | None:
        """Returns a session's writer, or None if there is no such session.

        It is good until the transaction ends or makes an attempt.
        """
        writer = self._writers.get(session_id)
        if writer in self._unflushed:
            return writer
        if writer is None:
            home_id = transaction.tables.sessions.home_of(session_id)
            if home_id is None:
                return None
            writer = LogWriter(transaction, session_id, home_id, self._webhooks)
            writer.recall_turn(head_start)
            self._writers[session_id] = writer
        writer.transaction = transaction
        self._unflushed.add(writer)
        transaction.on_flush.append(partial(self._flush, writer))
        transaction.on_rollback.append(partial(self._drop, writer))
        transaction.on_commit.append(partial(self._watchers.wake, session_id))
        return writer

    def get(self, transaction: Transaction, session_id: str) -> LogWriter:
        """Returns the writer of a session that exists."""
        writer = self.find(transaction, session_id)
        assert writer
        return writer

    async def recall(self, epoch: str) -> None:
        """Rebuilds the writers of an epoch's open turns, reading those off the event loop."""

        def replay_all(tables: Tables) -> dict[str, _Replay]:
            replays = {}
            for turn in turns:
                with suppress(Exception):  # A damaged turn fails by itself, when it is next used.
                    replay = _Replay.from_start(turn)
                    replay.catch_up(tables, turn.session_id)
                    replays[turn.session_id] = replay
            return replays

        def rebuild(replays: dict[str, _Replay], transaction: Transaction) -> None:
            for session_id, replay in replays.items():
                self.find(transaction, session_id, replay)

        turns = [
            turn
            for turn in self._store.committed.turns.held_by(epoch)
            if turn.state == TurnState.STARTED and turn.session_id not in self._writers
        ]
        if turns:
            replays = await self._store.read_in_thread(replay_all)
            await self._store.write(partial(rebuild, replays), patient=True)

    def close_damaged(
        self, transaction: Transaction, turn: StoredTurn, ended: v1.TurnEnded
    ) -> None:
        """Ends a turn whose stored events or prompt cannot be read, so that its session goes on."""
        self.forget(transaction, turn.session_id)
        writer = LogWriter(transaction, turn.session_id, home_id="")
        if turn.state != TurnState.STARTED:
            writer.adopt(_start_of(turn))
        end = v1.Event(turn_id=turn.id, turn_ended=ended)
        end.time.GetCurrentTime()
        writer.adopt(end)
        self._webhooks.note(transaction, turn.session_id, end)

    def forget(self, transaction: Transaction, session_id: str) -> None:
        """Lets go of a session's writer, as when the session is deleted, and wakes its watchers."""
        self._writers.pop(session_id, None)
        transaction.on_commit.append(partial(self._watchers.wake, session_id))

    def _flush(self, writer: LogWriter) -> None:
        writer.flush()
        self._unflushed.discard(writer)
        if writer.turn is None:
            self._drop(writer)

    def _drop(self, writer: LogWriter) -> None:
        self._unflushed.discard(writer)
        self._writers.pop(writer.session_id, None)


def _start_of(turn: StoredTurn) -> v1.Event:
    start = v1.Event(turn_id=turn.id, turn_started=v1.TurnStarted(origin=v1.TURN_ORIGIN_PROMPT))
    start.time.GetCurrentTime()
    return start
