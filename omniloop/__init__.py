"""One gRPC API over four coding agents: Claude Code, Codex, Pi and dsh."""

TYPE_CHECKING = False  # Importing this package imports nothing else, not even `typing`.

if TYPE_CHECKING:
    from omniloop.client import (
        AsyncClient,
        CallError,
        Client,
        FunctionTool,
        OmniloopError,
        TurnFailedError,
    )

__all__ = ["AsyncClient", "CallError", "Client", "FunctionTool", "OmniloopError", "TurnFailedError"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from omniloop import client

        return getattr(client, name)
