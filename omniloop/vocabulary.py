"""The names that people type, in config files, flags and calls, and their wire values."""

from enum import StrEnum
from typing import Self

from omniloop import v1

PROTOCOL_VERSION = 1
"""Of `EngineService`. It changes only when a router and an engine could misread each other."""

NATIVE_ROUTE = "native"
"""The route that stands for an engine's own provider variables or login."""

HOST_SERVER = "host"
"""What stands before a host tool's name where an MCP server's name stands before its tools'."""

REASONING_EFFORTS = ("low", "medium", "high")
"""Every engine with the capability `reasoning-effort` takes these."""

ALL_REASONING_EFFORTS = (*REASONING_EFFORTS, "xhigh", "max")


class Api(StrEnum):
    """The wire format of a model provider."""

    ANTHROPIC_MESSAGES = "anthropic-messages"
    OPENAI_RESPONSES = "openai-responses"
    OPENAI_COMPLETIONS = "openai-completions"
    BEDROCK = "bedrock"
    GOOGLE = "google"


class Auth(StrEnum):
    """The values of `Route.auth`."""

    AZURE_KEY = "azure-key"
    AWS = "aws"
    GOOGLE = "google"
    ENTRA = "entra"


class Sandbox(StrEnum):
    """Where tools may write. See `v1.SandboxMode`, whose values grow with what they allow."""

    READ_ONLY = "read-only"
    WORKSPACE_WRITE = "workspace-write"
    DANGER_FULL_ACCESS = "danger-full-access"

    @classmethod
    def from_wire(cls, mode: v1.SandboxMode.ValueType) -> Self:
        """The name of a mode that is set."""
        return cls[v1.SandboxMode.Name(mode).removeprefix("SANDBOX_MODE_")]

    @property
    def wire(self) -> v1.SandboxMode.ValueType:
        """The value to send."""
        return v1.SandboxMode.Value(f"SANDBOX_MODE_{self.name}")


class Approvals(StrEnum):
    """Whether the agent may wait for a person. See `v1.ApprovalPolicy`."""

    NEVER = "never"
    ASK = "ask"

    @property
    def wire(self) -> v1.ApprovalPolicy.ValueType:
        """The value to send."""
        return v1.ApprovalPolicy.Value(f"APPROVAL_POLICY_{self.name}")


def protocol_mismatch(router_version: int, engine_version: int) -> str:
    """The words with which either side refuses the other."""
    older = "router" if router_version < engine_version else "engine"
    return (
        f"The router speaks protocol version {router_version} and the engine speaks "
        f"{engine_version}. Upgrade the {older}."
    )
