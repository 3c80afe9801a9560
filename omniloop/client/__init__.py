"""The typed client for hosts, blocking and async. See docs/client.md."""

from omniloop.client.clients import AsyncClient, Client
from omniloop.client.tools import Tool
from omniloop.client.turn import AsyncTurn, Turn, TurnFailedError, TurnResult, text_of
from omniloop.errors import OmniloopError
from omniloop.status import CallError

__all__ = [
    "AsyncClient",
    "AsyncTurn",
    "CallError",
    "Client",
    "OmniloopError",
    "Tool",
    "Turn",
    "TurnFailedError",
    "TurnResult",
    "text_of",
]
