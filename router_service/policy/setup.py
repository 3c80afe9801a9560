"""Turns a stored session into all that its engine needs to open it."""

from pathlib import Path

from omniloop import v1
from omniloop.config import Config
from omniloop.models import fitted_effort
from omniloop.service.status import CallError
from router_service.policy.capabilities import check_enforced, check_route, check_session
from router_service.policy.mcp_servers import mcp_connection
from router_service.policy.permissions import hidden_paths, in_force
from router_service.policy.restrictions import check_env, check_permissions
from router_service.policy.routes import select_route, usable_apis
from router_service.store import StoredSession


def session_setup(
    config: Config, home: Path, stored: StoredSession, engine: v1.DescribeResponse
) -> v1.SessionSetup:
    """Returns the setup, with its keys read afresh. It refuses what is no longer allowed."""
    session = stored.session
    check_permissions(config, session.permissions)
    check_env(config.permissions, stored.env)
    check_session(session, engine)
    permissions = in_force(config.permissions, session.permissions)
    check_enforced(permissions, engine)
    apis = usable_apis(engine.description)
    selection = select_route(config, session.model, apis, has_used_route=stored.has_used_route)
    effort = session.reasoning_effort
    if selection.route and selection.description:
        check_route(selection.route.name, config.providers[selection.route.name], engine)
        effort = fitted_effort(effort, selection.description)
    return v1.SessionSetup(
        session_id=session.id,
        cwd=session.cwd,
        model=selection.model,
        route=selection.route,
        route_reason=selection.reason,
        model_description=selection.description,
        is_fallback=selection.is_fallback,
        reasoning_effort=effort,
        permissions=permissions,
        env=stored.env,
        hidden=hidden_paths(config, home),
        instructions=session.instructions,
        has_history=stored.has_history,
        tools=session.tools,
        mcp_servers=[mcp_connection(config, name) for name in session.mcp_servers],
    )


def route_problem(config: Config, stored: StoredSession, engine: v1.DescribeResponse) -> str:
    """Says why a session's route cannot be used, so that its host knows before it prompts."""
    model, apis = stored.session.model, usable_apis(engine.description)
    try:
        selection = select_route(config, model, apis, has_used_route=stored.has_used_route)
    except CallError as refusal:
        return str(refusal)
    if not selection.is_fallback:
        return ""
    own = engine.description.fallback.rstrip(".")
    return f"{selection.reason} A prompt would go to the engine's own login, if it has one: {own}."
