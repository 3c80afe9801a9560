"""One gRPC API over four coding agents: Claude Code, Codex, Pi and dsh."""

import sys

TYPE_CHECKING = False  # Importing this package loads nothing else, not even `typing`.

if TYPE_CHECKING:
    from omniloop.client import (
        AsyncClient,
        AsyncTurn,
        CallError,
        Client,
        ConflictError,
        FunctionTool,
        OmniloopError,
        Turn,
        TurnFailedError,
        TurnResult,
        TurnTimeoutError,
        text_of,
    )
    from omniloop.config import Tls
    from omniloop.failures import Code
    from omniloop.service.status import Reason
    from omniloop.supervisor.local import local

__all__ = [
    "AsyncClient",
    "AsyncTurn",
    "CallError",
    "Client",
    "Code",
    "ConflictError",
    "FunctionTool",
    "OmniloopError",
    "Reason",
    "Tls",
    "Turn",
    "TurnFailedError",
    "TurnResult",
    "TurnTimeoutError",
    "local",
    "text_of",
]
_NOT_FROM_THE_CLIENT = {
    "Code": "failures",
    "Reason": "service.status",
    "Tls": "config",
    "local": "supervisor.local",
}

if not TYPE_CHECKING:

    class _OldNameFinder:
        """Python asks this last, so only an import that no file answers loads `old_names`."""

        @staticmethod
        def find_spec(name: str, path: object, target: object = None) -> object:
            if not name.startswith("omniloop."):
                return None
            from omniloop.old_names import spec_for

            return spec_for(name)

    sys.meta_path.append(_OldNameFinder)

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"omniloop.{_NOT_FROM_THE_CLIENT.get(name, 'client')}"), name)
