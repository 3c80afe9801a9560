"""Sessions that begin with another's log: forks, and hand-offs."""

from typing import Any

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.content.ids import new_id
from omniloop.limits import DEFAULT_CONTEXT_TOKENS
from omniloop.service.status import CallError, Reason
from router_service.calls.placing import Placing
from router_service.engines.instance import Instance
from router_service.policy import permitted
from router_service.policy.validation import check_fields, drivable
from router_service.store import StoredSession, StoredTurn, Transaction, TurnState
from router_service.store.requests import Outcome

_NOT_IN_NATIVE_FORK = (
    "The engine kept no point to fork at for the last turn before this fork, so the model does "
    "not see {what}."
)


class CopyCalls(Placing):
    """A fork goes on from its parent's native state. A hand-off needs nothing but the log."""

    async def ForkSession(
        self, request: v1.ForkSessionRequest, context: Any
    ) -> v1.ForkSessionResponse:
        check_fields(request)
        if earlier := self._committed.requests.recall(request.request_id, request):
            return v1.ForkSessionResponse(session=self._committed.session(earlier.session_id))
        parent = drivable(self._committed, request.session_id)
        cut = self._ended_turn(request)
        native_cut = self._committed.turns.last_checkpointed(request.session_id, cut.last_seq)
        if parent.session.context_tokens and not parent.has_history:
            native_cut = None  # Like its parent, it starts from its log.
        session = _descendant(parent.session, v1.RELATION_FORK, title=request.title)
        fork = StoredSession(session, parent.home_id, parent.has_history and bool(native_cut))

        def copy(instance: Instance) -> v1.CopySessionRequest:
            assert native_cut
            permitted.require(instance.identity, Capability.FORK)
            return v1.CopySessionRequest(
                session=self._setup(parent, instance),
                checkpoint=native_cut.checkpoint,
                new_session_id=session.id,
            )

        def commit(transaction: Transaction) -> v1.Session:
            tables = transaction.tables
            if raced := tables.requests.recall(request.request_id, request):
                return tables.session(raced.session_id)
            tables.sessions.get(request.session_id)
            tables.sessions.add(fork)
            tables.deletions.settle(session.id, fork.home_id)
            tables.copy_log(request.session_id, cut.last_seq, session.id)
            if not native_cut and session.context_tokens:
                self._mark_hand_off(transaction, session, request.session_id, session.engine)
            elif native_cut != cut:
                what = f"the turns after {native_cut.id}" if native_cut else "the turns before it"
                notice = v1.Notice(kind="warning", text=_NOT_IN_NATIVE_FORK.format(what=what))
                self._say(transaction, session.id, v1.Event(notice=notice))
            tables.requests.remember(request.request_id, request, Outcome(session.id))
            return tables.session(session.id)

        scheduler, place = self._core.scheduler, (session.id, fork.home_id)
        try:
            if native_cut:
                await self._store.write(lambda change: scheduler.begin_copy(change, *place))
                await self._ask_home(parent, "CopySession", copy)
            return v1.ForkSessionResponse(session=await self._store.write(commit))
        finally:
            self._store.write_unawaited(lambda change: scheduler.end_copy(change, *place))

    async def HandOffSession(
        self, request: v1.HandOffSessionRequest, context: Any
    ) -> v1.HandOffSessionResponse:
        check_fields(request)
        if earlier := self._committed.requests.recall(request.request_id, request):
            return v1.HandOffSessionResponse(session=self._committed.session(earlier.session_id))
        source = drivable(self._committed, request.session_id).session
        cut = self._ended_turn(request)
        session = _descendant(
            source,
            v1.RELATION_HAND_OFF,
            engine=request.engine,
            cwd=request.cwd,
            permissions=request.permissions,
            title=request.title,
            context_tokens=request.context_tokens or DEFAULT_CONTEXT_TOKENS,
        )
        if session.cwd != source.cwd:  # It was the source's workspace that was trusted.
            session.permissions.trust_workspace = request.permissions.trust_workspace
        if request.HasField("reasoning_effort"):
            session.reasoning_effort = request.reasoning_effort
        models = []
        if request.model or session.engine != source.engine:
            session.model = request.model
        if not session.model and session.engine != source.engine:
            models = [source.model, self._committed.settings.get().default_model]
        stored, instance = await self._place(session, models)

        def commit(transaction: Transaction) -> v1.Session:
            tables = transaction.tables
            if raced := tables.requests.recall(request.request_id, request):
                return tables.session(raced.session_id)
            tables.sessions.get(source.id)
            self._add(transaction, stored, instance)
            tables.copy_log(source.id, cut.last_seq, session.id)
            self._mark_hand_off(transaction, session, source.id, source.engine)
            tables.requests.remember(request.request_id, request, Outcome(session.id))
            return tables.session(session.id)

        return v1.HandOffSessionResponse(session=await self._store.write(commit))

    def _ended_turn(self, request: v1.ForkSessionRequest | v1.HandOffSessionRequest) -> StoredTurn:
        if not request.turn_id:
            if latest := self._committed.turns.last_ended(request.session_id):
                return latest
            raise CallError(Reason.TURN_NOT_ENDED, "The session has no ended turn to go on from.")
        turn = self._committed.turns.get(request.session_id, request.turn_id)
        if turn.state != TurnState.ENDED:
            raise CallError(Reason.TURN_NOT_ENDED, f"The turn {turn.id} has not ended yet.")
        return turn


def _descendant(parent: v1.Session, relation: v1.Relation.ValueType, **given: Any) -> v1.Session:
    """A session like its parent, but for what is given and not empty."""
    session = v1.Session()
    session.CopyFrom(parent)
    session.ClearField("import_id")
    session.MergeFrom(v1.Session(id=new_id(), parent_id=parent.id, relation=relation, **given))
    return session
