"""Enforces the limits that the operator sets in the config: `max_sandbox` and `workspace_roots`."""

from pathlib import PurePosixPath

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.config import RouterConfig
from omniloop.service.status import CallError, Reason
from omniloop.vocabulary import Sandbox


def check_permissions(config: RouterConfig, permissions: v1.Permissions) -> None:
    """Refuses permissions above the cap."""
    if permissions.sandbox > config.max_sandbox.wire:
        raise _over_cap(config, f"The sandbox mode {Sandbox.from_wire(permissions.sandbox)}")
    if permissions.trust_workspace and _is_capped(config):
        raise _over_cap(config, "Trusting a workspace, whose hooks run outside the sandbox,")


def check_workspace(config: RouterConfig, real_cwd: str) -> None:
    """Refuses a workspace outside the listed roots. Only its engine can resolve its links."""
    roots = config.workspace_roots
    if roots is not None and not any(map(PurePosixPath(real_cwd).is_relative_to, roots)):
        listed = ", ".join(map(str, roots)) or "none"
        message = f"{real_cwd!r} is outside the router's workspace_roots ({listed})."
        raise CallError(Reason.NOT_ALLOWED, message)


def check_response(
    config: RouterConfig, response: v1.InteractionResponse, engine: v1.DescribeResponse
) -> None:
    """Refuses an approval that would lead past the cap."""
    widens = Capability.APPROVALS_WIDEN_SANDBOX in engine.description.capabilities
    if response.decision.allow and widens and _is_capped(config):
        raise _over_cap(config, f"An approval, which on {engine.engine} lifts the sandbox,")


def _is_capped(config: RouterConfig) -> bool:
    return config.max_sandbox is not Sandbox.DANGER_FULL_ACCESS


def _over_cap(config: RouterConfig, what: str) -> CallError:
    message = f"{what} is not allowed: the router's max_sandbox is {config.max_sandbox}."
    return CallError(Reason.NOT_ALLOWED, message)
