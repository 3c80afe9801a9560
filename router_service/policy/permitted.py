"""What the operator's config and an engine's capabilities allow."""

from pathlib import PurePosixPath

from omniloop import v1
from omniloop.capabilities import Capability
from omniloop.config import Config, RouterConfig
from omniloop.service.status import CallError, Reason
from omniloop.vocabulary import Sandbox
from router_service.policy.mcp_servers import mcp_connection
from router_service.policy.routes import select_route
from router_service.store import StoredSession


def session_setup(
    config: Config, stored: StoredSession, engine: v1.DescribeResponse
) -> v1.SessionSetup:
    """All that an engine needs to open a session that the config allows now."""
    session = stored.session
    check_permissions(config.router, session.permissions)
    if session.reasoning_effort:
        require(engine, Capability.REASONING_EFFORT)
    if session.permissions.approvals == v1.APPROVAL_POLICY_ASK:
        require(engine, Capability.APPROVALS)
    if session.tools:
        require(engine, Capability.HOST_TOOLS)
    if session.mcp_servers:
        require(engine, Capability.MCP)
    if session.context_tokens:
        require(engine, Capability.HAND_OFF)
    selection = select_route(config, session.model, engine.description.apis)
    return v1.SessionSetup(
        session_id=session.id,
        cwd=session.cwd,
        model=selection.model,
        route=selection.route,
        route_reason=selection.reason,
        reasoning_effort=session.reasoning_effort,
        permissions=session.permissions,
        instructions=session.instructions,
        has_history=stored.has_history,
        tools=session.tools,
        mcp_servers=[mcp_connection(config, name) for name in session.mcp_servers],
    )


def check_prompt(prompt: v1.PromptRequest | v1.SteerRequest, engine: v1.DescribeResponse) -> None:
    """Refuses what an engine would not see, and so would ignore."""
    if any(block.HasField("image") for block in prompt.content):
        require(engine, Capability.IMAGES)
    if isinstance(prompt, v1.PromptRequest):
        if prompt.result_schema:
            require(engine, Capability.TYPED_RESULTS)
        if prompt.budget.ListFields():
            require(engine, Capability.BUDGETS)


def require(engine: v1.DescribeResponse, capability: Capability) -> None:
    """Refuses what the engine has not declared."""
    if capability not in engine.description.capabilities:
        message = f"The engine {engine.engine} does not have the capability {capability.value!r}."
        raise CallError(Reason.NOT_SUPPORTED, message)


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
