"""Holds what the command line grants to the sessions that an agent starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omniloop.errors import OmniloopError
from omniloop.vocabulary import Sandbox

# With any of these, a session could be given this very server, and start sessions in its turn.
_NO_WAY_BACK = {"trust_workspace": False, "trust_user_settings": False, "mcp_servers": ()}


@dataclass(frozen=True, kw_only=True)
class Grant:
    """An empty list of engines or models allows any."""

    cwd: Path
    sandbox: Sandbox = Sandbox.READ_ONLY
    engines: Sequence[str] = ()
    models: Sequence[str] = ()
    limits: Mapping[str, Any] = field(default_factory=dict)
    """More arguments of `create_session`, such as the network."""
    budget: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of `prompt`."""
    max_sessions: int
    max_turns: int

    def arguments(self, engine: str, model: str, folder: str, *, writes: bool) -> dict[str, Any]:
        """Returns the arguments of `create_session`, or refuses what is not granted."""
        root = self.cwd.resolve()
        if "\0" in folder or not (cwd := (root / folder).resolve()).is_relative_to(root):
            raise OmniloopError(f"The folder must be in {root}.")
        if writes and self.sandbox is Sandbox.READ_ONLY:
            raise OmniloopError(
                "Sessions are read-only. For more, the user must start `omniloop mcp` with "
                "--sandbox workspace-write."
            )
        return {
            **self.limits,
            **_NO_WAY_BACK,
            "engine": _one_of(self.engines, engine, "engine"),
            "model": _one_of(self.models, model, "model"),
            "cwd": cwd,
            "sandbox": self.sandbox if writes else Sandbox.READ_ONLY,
            "approvals": "never",
            "safe_defaults": True,
        }


def _one_of(allowed: Sequence[str], given: str, what: str) -> str | None:
    given = given.strip() or next(iter(allowed), "")
    if allowed and given not in allowed:
        raise OmniloopError(f"The {what} must be one of {', '.join(allowed)}.")
    return given or None
