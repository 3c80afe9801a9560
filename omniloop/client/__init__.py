"""Programs call the router through `Client` or `AsyncClient`. See docs/client.md."""

from omniloop.client.clients import AsyncClient, Client
from omniloop.client.tools import FunctionTool
from omniloop.client.turn import (
    AsyncTurn,
    Turn,
    TurnFailedError,
    TurnResult,
    TurnTimeoutError,
    text_of,
)
from omniloop.client.workspaces import Attempt, ConflictError, Diff
from omniloop.errors import OmniloopError
from omniloop.service.status import CallError

__all__ = [
    "AsyncClient",
    "AsyncTurn",
    "Attempt",
    "CallError",
    "Client",
    "ConflictError",
    "Diff",
    "FunctionTool",
    "OmniloopError",
    "Turn",
    "TurnFailedError",
    "TurnResult",
    "TurnTimeoutError",
    "text_of",
]
