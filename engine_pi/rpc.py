"""Pi's RPC framing: commands and their responses, among events."""

import itertools
from collections.abc import Callable

from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.native import Json


class PiRpc:
    """Matches responses to commands. Start and stop the process through `child`."""

    def __init__(
        self, on_event: Callable[[Json], None], on_lost: Callable[[Code, str], None]
    ) -> None:
        self.child = Child("Pi", self._receive, on_lost)
        self._on_event = on_event
        self._ids = map(str, itertools.count(1))
        self._waiting: dict[object, Callable[[Json], None]] = {}

    def send(self, command: Json, then: Callable[[Json], None] = lambda _: None) -> None:
        """Calls `then` with the response, before the events that follow it are handled."""
        command_id = next(self._ids)
        self._waiting[command_id] = then
        self.child.send({"id": command_id, **command})

    def _receive(self, message: Json) -> None:
        if message.get("type") == "response" and str(message.get("id")) in self._waiting:
            self._waiting.pop(str(message["id"]))(message)
        else:
            self._on_event(message)
