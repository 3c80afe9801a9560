"""One gRPC API over four coding agents: Claude Code, Codex, Pi and dsh."""

TYPE_CHECKING = False  # Importing this package imports nothing else, not even `typing`.

if TYPE_CHECKING:
    from omniloop.client import (
        AsyncClient,
        AsyncTurn,
        CallError,
        Client,
        FunctionTool,
        OmniloopError,
        Turn,
        TurnFailedError,
        TurnResult,
        text_of,
    )
    from omniloop.config import Tls
    from omniloop.failures import Code
    from omniloop.status import Reason

__all__ = [
    "AsyncClient",
    "AsyncTurn",
    "CallError",
    "Client",
    "Code",
    "FunctionTool",
    "OmniloopError",
    "Reason",
    "Tls",
    "Turn",
    "TurnFailedError",
    "TurnResult",
    "text_of",
]
_NOT_FROM_THE_CLIENT = {"Code": "failures", "Reason": "status", "Tls": "config"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"omniloop.{_NOT_FROM_THE_CLIENT.get(name, 'client')}"), name)
