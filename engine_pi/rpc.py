"""Sends commands to Pi in its RPC mode, and matches its responses to them."""

import itertools
from collections.abc import Callable

from engine_pi.translate import own_message
from omniloop.failures import Code
from omniloop.kit.child import Child
from omniloop.kit.native import Json
from omniloop.kit.replies import PendingReplies

_READY = "ready"


class PiRpc:
    """A connection to one Pi. Start and stop the process through `child`.

    `on_message` gets everything that Pi writes, in order. It gets a response before the sender of
    the command does.
    """

    def __init__(
        self, on_message: Callable[[Json], None], on_lost: Callable[[Code, str], None]
    ) -> None:
        self.child = Child("Pi", self._receive, self._lost)
        self._on_message = on_message
        self._on_lost = on_lost
        self._ids = map(str, itertools.count(1))
        self._replies = PendingReplies(self.child)

    async def set_up(self, setup: Json) -> Json:
        """Gives the launcher the session's setup, and returns our extension's "ready" message."""
        return await self._replies.request(_READY, setup, "its setup")

    async def call(self, command: Json) -> Json:
        """Sends a command and returns its response."""
        command_id = next(self._ids)
        message = {"id": command_id, **command}
        return await self._replies.request(command_id, message, command["type"])

    def send(self, command: Json, then: Callable[[Json], None] = lambda _: None) -> None:
        """Sends a command. `then` gets the response before any later message is handled."""
        command_id = next(self._ids)
        self._replies.send(command_id, {"id": command_id, **command}, then)

    def _receive(self, message: Json) -> None:
        self._on_message(message)
        if message.get("type") == "response":
            self._replies.deliver(message.get("id"), message)
        elif (own := own_message(message)) and own["type"] == _READY:
            self._replies.deliver(_READY, own)

    def _lost(self, code: Code, message: str) -> None:
        self._replies.fail_all(code, message)
        self._on_lost(code, message)
