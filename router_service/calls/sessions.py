"""Makes, reads, changes and deletes sessions."""

from collections.abc import AsyncIterator
from contextlib import aclosing, closing, nullcontext, suppress
from functools import partial
from typing import Any

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.service.status import CallError
from router_service.calls.paging import read_token, take_page
from router_service.calls.placing import Placing
from router_service.policy.permissions import change_permissions, checked_env, new_permissions
from router_service.policy.setup import route_problem
from router_service.policy.validation import (
    check_fields,
    checked_tools,
    get_controllable,
    invalid,
    require_idle,
)
from router_service.store import StoredSession, Transaction
from router_service.store.requests import Outcome


class SessionCalls(Placing):
    """Serves the calls about sessions. It commits a session's home before anything runs there."""

    async def CreateSession(
        self, request: v1.CreateSessionRequest, context: Any
    ) -> v1.CreateSessionResponse:
        check_fields(request)
        if earlier := self._committed.requests.recall(request.request_id, request):
            return v1.CreateSessionResponse(session=self._shown(earlier.session_id))
        has_worktree = request.HasField("worktree")
        stored, instance = await self._place(
            self._resolve(request), env=checked_env(request.env.values), use_spare=not has_worktree
        )

        def create(transaction: Transaction) -> v1.Session:
            tables = transaction.tables
            if raced := tables.requests.recall(request.request_id, request):
                return tables.session(raced.session_id)
            if has_worktree:
                self._reveal(transaction, stored.session, None)
            else:
                tables.sessions.add(stored)
            self._warm(transaction, stored, instance)
            tables.requests.remember(request.request_id, request, Outcome(stored.session.id))
            return tables.session(stored.session.id)

        async with self._core.hidden.draft(stored) if has_worktree else nullcontext():
            if has_worktree:
                await self._make_worktree(stored, request.worktree)
            made = await self._store.write(create)
        return v1.CreateSessionResponse(session=self._with_route_problem(made))

    async def GetSession(
        self, request: v1.GetSessionRequest, context: Any
    ) -> v1.GetSessionResponse:
        return v1.GetSessionResponse(session=self._shown(request.session_id))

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
        changes_turns = {field.name for field, _ in request.ListFields()} - {"session_id", "title"}
        if changes_turns:
            stored = get_controllable(self._committed, request.session_id)
            self._apply(request, stored)
            await self._check_change(request, stored)

        def update(transaction: Transaction) -> v1.Session:
            tables = transaction.tables
            stored = tables.sessions.get(request.session_id)
            self._apply(request, stored)
            tables.sessions.update(stored.session)
            if request.HasField("env"):
                tables.sessions.replace_env(request.session_id, stored.env)
            session = tables.session(request.session_id)
            if changes_turns:
                session.unchanged_turn_id = session.running_turn_id
            return session

        updated = await self._store.write(update)
        return v1.UpdateSessionResponse(session=self._with_route_problem(updated))

    async def DeleteSession(
        self, request: v1.DeleteSessionRequest, context: Any
    ) -> v1.DeleteSessionResponse:
        def delete(transaction: Transaction) -> list[str]:
            stored = get_controllable(transaction.tables, request.session_id)
            if is_guarded:
                require_idle(transaction.tables, request.session_id, "delete it without force")
            return self._core.hidden.delete(transaction, request.session_id, stored.home_id)

        stored = get_controllable(self._committed, request.session_id)
        is_guarded = stored.session.HasField("worktree") and not request.force
        if is_guarded:
            require_idle(self._committed, request.session_id, "delete it without force")
            await self._ask_about_files(stored, v1.CheckAppliedRequest)
        deleted = await self._store.write(delete)
        with suppress(CallError):  # The session is gone, and a job frees its space when it can.
            await self._core.hidden.purge(deleted)
        return v1.DeleteSessionResponse()

    def _apply(self, request: v1.UpdateSessionRequest, stored: StoredSession) -> None:
        session = stored.session
        for field, value in request.ListFields():
            if field.name == "permissions":
                change_permissions(self._core.config.get().permissions, session.permissions, value)
            elif field.name == "env":
                stored.set_env(checked_env(value.values))
            elif field.name != "session_id":
                setattr(session, field.name, value)

    async def _check_change(self, request: v1.UpdateSessionRequest, changed: StoredSession) -> None:
        """Asks the session's engine, and gives the request the real paths of its new folders."""
        session = changed.session
        _, checked = await self._directory.call(
            session.engine,
            partial(self._core.instances.serving, changed.home_id),
            "CheckSession",
            lambda instance: v1.CheckSessionRequest(session=self._setup(changed, instance)),
        )
        if request.permissions.add_dirs.values:
            real = checked.add_dirs or list(request.permissions.add_dirs.values)
            request.permissions.add_dirs.values[:] = session.permissions.add_dirs.values[:] = real
        self._check_folders(session)

    def _shown(self, session_id: str) -> v1.Session:
        return self._with_route_problem(self._committed.session(session_id))

    def _with_route_problem(self, session: v1.Session) -> v1.Session:
        stored = self._committed.sessions.find(session.id) if "/" in session.model else None
        if stored and (instance := self._core.instances.serving(stored.home_id)):
            config = self._core.config.get()
            session.route_problem = route_problem(config, stored, instance.identity)
        return session

    def _resolve(self, request: v1.CreateSessionRequest) -> v1.Session:
        """Makes the session that a request describes, with its parent's values and the defaults."""
        settings = self._committed.settings.get()
        session = v1.Session(engine=settings.default_engine, model=settings.default_model)
        defaults = self._core.config.get().permissions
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
                permissions=new_permissions(defaults, request.permissions),
                instructions=request.instructions,
                tools=checked_tools(request.tools),
                mcp_servers=dict.fromkeys(request.mcp_servers),
                planning=request.planning,
                title=request.title,
                parent_id=request.parent_id,
            )
        )
        return session
