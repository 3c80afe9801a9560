"""Finding a new session its home."""

from collections.abc import Sequence
from functools import partial

from omniloop import v1
from omniloop.limits import MIN_CONTEXT_TOKENS
from omniloop.service.status import CallError, Reason
from router_service.calls.base import Calls
from router_service.engines.instance import Instance
from router_service.engines.scheduler import give
from router_service.log.context import stored_context
from router_service.policy import permitted
from router_service.policy.routes import is_spoken, split_model
from router_service.store import StoredSession, Transaction

SAFEST = v1.Permissions(
    sandbox=v1.SANDBOX_MODE_READ_ONLY, approvals=v1.APPROVAL_POLICY_NEVER, trust_workspace=False
)


class Placing(Calls):
    """What the calls that make sessions share."""

    async def _place(
        self, session: v1.Session, models: Sequence[str] = (), *, use_spare: bool = True
    ) -> tuple[StoredSession, Instance]:
        """Finds a home whose engine says that the session could run there.

        Given `models`, the session takes the first that the engine can use, if there is one.
        """
        config = self._core.config.get()
        if not self._core.instances.serving_engine(session.engine):
            self._fleet.refresh()
        self._fleet.check_engine(session.engine)
        split_model(config, session.model)
        if not session.cwd:
            raise CallError(Reason.BAD_WORKSPACE, "cwd is missing. Give the workspace's path.")
        stored = StoredSession(session, home_id="")

        def check(instance: Instance) -> v1.CheckSessionRequest:
            apis = instance.identity.description.apis
            session.model = next((m for m in models if is_spoken(config, m, apis)), session.model)
            return v1.CheckSessionRequest(session=self._setup(stored, instance), is_new=use_spare)

        pick = partial(self._fleet.place, session.engine)
        instance, checked = await self._fleet.call(session.engine, pick, "CheckSession", check)
        if self._committed.sessions.home_of(checked.spare_session_id) is None:
            session.id = checked.spare_session_id or session.id
        permitted.check_workspace(config.router, checked.cwd)
        route = config.providers.get(session.model.partition("/")[0])
        if route and route.context_window:
            room = max(route.context_window // 2, MIN_CONTEXT_TOKENS)
            session.context_tokens = min(session.context_tokens, room)
        session.cwd, stored.home_id = checked.cwd, instance.home_id
        return stored, instance

    def _add(self, transaction: Transaction, stored: StoredSession, instance: Instance) -> None:
        """Stores a session that is about to be used."""
        transaction.tables.sessions.add(stored)
        give(transaction, instance, v1.AttachRequest(warm_session=self._setup(stored, instance)))

    def _mark_hand_off(
        self, transaction: Transaction, session: v1.Session, source_id: str, source_engine: str
    ) -> None:
        """Ends the part of a log that the session's own engine did not write."""
        transaction.tables.turns.clear_checkpoints(session.id)
        account = stored_context(transaction.tables, session).account
        account.from_session_id, account.from_engine = source_id, source_engine
        self._say(transaction, session.id, v1.Event(handed_off=account))

    def _say(self, transaction: Transaction, session_id: str, event: v1.Event) -> None:
        log = self._core.journal.log(transaction, session_id)
        log.say(event)
        log.flush()
