"""Turns a stored session into all that its engine needs to open it."""

from omniloop import v1
from omniloop.config import Config
from router_service.policy.capabilities import check_session
from router_service.policy.mcp_servers import mcp_connection
from router_service.policy.restrictions import check_permissions
from router_service.policy.routes import select_route
from router_service.store import StoredSession


def session_setup(
    config: Config, stored: StoredSession, engine: v1.DescribeResponse
) -> v1.SessionSetup:
    """Returns the setup, with its keys read afresh. It refuses what is no longer allowed."""
    session = stored.session
    check_permissions(config.router, session.permissions)
    check_session(session, engine)
    selection = select_route(
        config, session.model, engine.description.apis, has_used_route=stored.has_used_route
    )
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
