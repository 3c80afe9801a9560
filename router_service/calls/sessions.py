"""Making, reading, changing, forking and deleting sessions."""

from collections.abc import AsyncIterator
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.ids import new_id
from omniloop.status import CallError, Reason
from router_service import policy
from router_service.calls.base import Calls
from router_service.calls.paging import read_token, take_page
from router_service.instance import Instance
from router_service.routes import split_model
from router_service.scheduler import give
from router_service.store import StoredSession, StoredTurn, Transaction, TurnState
from router_service.store.requests import Outcome
from router_service.validation import check_fields, drivable, invalid

_SAFEST = v1.Permissions(
    sandbox=v1.SANDBOX_MODE_READ_ONLY, approvals=v1.APPROVAL_POLICY_NEVER, trust_workspace=False
)
_NOT_IN_NATIVE_FORK = (
    "The engine kept no point to fork at for the last turn before this fork, so the model does "
    "not see {what}."
)


class SessionCalls(Calls):
    """A session's engine and home are committed before anything runs there."""

    async def CreateSession(
        self, request: v1.CreateSessionRequest, context: Any
    ) -> v1.CreateSessionResponse:
        check_fields(request)
        if earlier := self._committed.requests.recall(request.request_id, request):
            return v1.CreateSessionResponse(session=self._committed.session(earlier.session_id))
        stored, instance = await self._place(self._resolve(request))

        def create(transaction: Transaction) -> v1.Session:
            tables = transaction.tables
            if raced := tables.requests.recall(request.request_id, request):
                return tables.session(raced.session_id)
            self._add(transaction, stored, instance)
            tables.requests.remember(request.request_id, request, Outcome(stored.session.id))
            return tables.session(stored.session.id)

        return v1.CreateSessionResponse(session=await self._store.write(create))

    async def GetSession(
        self, request: v1.GetSessionRequest, context: Any
    ) -> v1.GetSessionResponse:
        return v1.GetSessionResponse(session=self._committed.session(request.session_id))

    async def ListSessions(
        self, request: v1.ListSessionsRequest, context: Any
    ) -> v1.ListSessionsResponse:
        tables = self._committed
        found = tables.sessions.newest_first(read_token(request.page_token), request.parent_id)
        with closing(found):
            numbered = ((stored.number, tables.with_progress(stored)) for stored in found)
            sessions, token = take_page(numbered, request.page_size)
        return v1.ListSessionsResponse(sessions=sessions, next_page_token=token)

    async def WatchSessions(
        self, request: v1.WatchSessionsRequest, context: Any
    ) -> AsyncIterator[v1.WatchSessionsResponse]:
        async with aclosing(self._core.watchers.sessions()) as responses:
            async for response in responses:
                yield response

    async def UpdateSession(
        self, request: v1.UpdateSessionRequest, context: Any
    ) -> v1.UpdateSessionResponse:
        check_fields(request)
        if not request.permissions.ListFields():
            request.ClearField("permissions")
        if {field.name for field, _ in request.ListFields()} - {"session_id", "title"}:
            stored = drivable(self._committed, request.session_id)
            _apply(request, stored.session)
            await self._ask_home(stored, "CheckSession", partial(self._check_request, stored))

        def update(transaction: Transaction) -> v1.Session:
            session = transaction.tables.sessions.get(request.session_id).session
            _apply(request, session)
            transaction.tables.sessions.update(session)
            return transaction.tables.session(session.id)

        return v1.UpdateSessionResponse(session=await self._store.write(update))

    async def ForkSession(
        self, request: v1.ForkSessionRequest, context: Any
    ) -> v1.ForkSessionResponse:
        check_fields(request)
        if earlier := self._committed.requests.recall(request.request_id, request):
            return v1.ForkSessionResponse(session=self._committed.session(earlier.session_id))
        parent = drivable(self._committed, request.session_id)
        cut = self._ended_turn(request)
        native_cut = self._committed.turns.last_checkpointed(request.session_id, cut.last_seq)
        fork = StoredSession(v1.Session(), parent.home_id, parent.has_history and bool(native_cut))
        fork.session.CopyFrom(parent.session)
        fork.session.MergeFrom(
            v1.Session(
                id=new_id(),
                title=request.title,
                parent_id=request.session_id,
                relation=v1.RELATION_FORK,
            )
        )

        def copy(instance: Instance) -> v1.CopySessionRequest:
            assert native_cut
            policy.require(instance.identity, Capability.FORK)
            return v1.CopySessionRequest(
                session=self._setup(parent, instance),
                checkpoint=native_cut.checkpoint,
                new_session_id=fork.session.id,
            )

        def commit(transaction: Transaction) -> v1.Session:
            tables = transaction.tables
            if raced := tables.requests.recall(request.request_id, request):
                return tables.session(raced.session_id)
            tables.sessions.get(request.session_id)
            tables.sessions.add(fork)
            tables.deletions.settle(fork.session.id, fork.home_id)
            tables.copy_log(request.session_id, cut.last_seq, fork.session.id)
            if native_cut != cut:
                what = f"the turns after {native_cut.id}" if native_cut else "the turns before it"
                notice = v1.Notice(kind="warning", text=_NOT_IN_NATIVE_FORK.format(what=what))
                log = self._core.journal.log(transaction, fork.session.id)
                log.say(v1.Event(notice=notice))
                log.flush()
            tables.requests.remember(request.request_id, request, Outcome(fork.session.id))
            return tables.session(fork.session.id)

        scheduler, place = self._core.scheduler, (fork.session.id, fork.home_id)
        try:
            if native_cut:
                await self._store.write(lambda change: scheduler.begin_copy(change, *place))
                await self._ask_home(parent, "CopySession", copy)
            return v1.ForkSessionResponse(session=await self._store.write(commit))
        finally:
            self._store.write_unawaited(lambda change: scheduler.end_copy(change, *place))

    async def DeleteSession(
        self, request: v1.DeleteSessionRequest, context: Any
    ) -> v1.DeleteSessionResponse:
        def delete(transaction: Transaction) -> None:
            tables = transaction.tables
            stored = drivable(tables, request.session_id)
            for session_id in tables.sessions.with_subagents(request.session_id):
                self._core.journal.forget(transaction, session_id)
                tables.attachments.release(session_id)
                tables.sessions.delete(session_id)
            self._core.scheduler.delete_native(transaction, request.session_id, stored.home_id)
            transaction.on_commit.append(self._store.shrink)

        await self._store.write(delete)
        return v1.DeleteSessionResponse()

    def _resolve(self, request: v1.CreateSessionRequest) -> v1.Session:
        """The session that a request describes, with its parent's values and the defaults."""
        settings = self._committed.settings.get()
        session = v1.Session(
            engine=settings.default_engine, model=settings.default_model, permissions=_SAFEST
        )
        if request.parent_id:
            parent = self._committed.sessions.get(request.parent_id).session
            if request.engine not in ("", parent.engine):
                raise invalid(f"A child has its parent's engine, {parent.engine}.")
            session.engine, session.cwd = parent.engine, parent.cwd
            session.model, session.reasoning_effort = parent.model, parent.reasoning_effort
            session.relation = v1.RELATION_CHILD
        session.MergeFrom(
            v1.Session(
                id=new_id(),
                engine=request.engine,
                cwd=request.cwd,
                model=request.model,
                reasoning_effort=request.reasoning_effort,
                permissions=request.permissions,
                instructions=request.instructions,
                title=request.title,
                parent_id=request.parent_id,
            )
        )
        return session

    async def _place(self, session: v1.Session) -> tuple[StoredSession, Instance]:
        """Finds a new session a home whose engine says that it could run there."""
        config = self._core.config.get()
        if not self._core.instances.serving_engine(session.engine):
            self._fleet.refresh()
        self._fleet.check_engine(session.engine)
        split_model(config, session.model)
        if not session.cwd:
            raise CallError(Reason.BAD_WORKSPACE, "cwd is missing. Give the workspace's path.")
        stored = StoredSession(session, home_id="")
        instance, checked = await self._fleet.call(
            session.engine,
            partial(self._fleet.place, session.engine),
            "CheckSession",
            partial(self._check_request, stored, is_new=True),
        )
        if self._committed.sessions.home_of(checked.spare_session_id) is None:
            session.id = checked.spare_session_id or session.id
        policy.check_workspace(config.router, checked.cwd)
        session.cwd, stored.home_id = checked.cwd, instance.home_id
        return stored, instance

    def _add(self, transaction: Transaction, stored: StoredSession, instance: Instance) -> None:
        transaction.tables.sessions.add(stored)
        give(transaction, instance, v1.AttachRequest(warm_session=self._setup(stored, instance)))

    def _check_request(
        self, stored: StoredSession, instance: Instance, *, is_new: bool = False
    ) -> v1.CheckSessionRequest:
        return v1.CheckSessionRequest(session=self._setup(stored, instance), is_new=is_new)

    def _ended_turn(self, request: v1.ForkSessionRequest) -> StoredTurn:
        if not request.turn_id:
            if latest := self._committed.turns.last_ended(request.session_id):
                return latest
            raise CallError(Reason.TURN_NOT_ENDED, "The session has no ended turn to fork at.")
        turn = self._committed.turns.get(request.session_id, request.turn_id)
        if turn.state != TurnState.ENDED:
            raise CallError(Reason.TURN_NOT_ENDED, f"The turn {turn.id} has not ended yet.")
        return turn


def _apply(request: v1.UpdateSessionRequest, session: v1.Session) -> None:
    for field, value in request.ListFields():
        if field.name == "permissions":
            session.permissions.MergeFrom(value)
        elif field.name != "session_id":
            setattr(session, field.name, value)
