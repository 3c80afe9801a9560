"""What the groups of calls share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.message import Message

from omniloop import v1
from router_service.core import Core
from router_service.engines.fleet import Fleet
from router_service.engines.instance import Instance
from router_service.policy import permitted
from router_service.store import StoredSession


class Calls:
    """A group of calls."""

    def __init__(self, core: Core, fleet: Fleet) -> None:
        self._core = core
        self._fleet = fleet
        self._store = core.store
        self._committed = core.store.committed

    def _setup(self, stored: StoredSession, instance: Instance) -> v1.SessionSetup:
        return permitted.session_setup(self._core.config.get(), stored, instance.identity)

    async def _ask_home(
        self, stored: StoredSession, method: str, build: Callable[[Instance], Message]
    ) -> Any:
        """Calls the instance that serves a session's home."""
        permitted.check_workspace(self._core.config.get().router, stored.session.cwd)
        pick = partial(self._core.instances.serving, stored.home_id)
        _, response = await self._fleet.call(stored.session.engine, pick, method, build)
        return response
