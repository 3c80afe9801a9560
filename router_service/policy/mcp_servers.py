"""Turns the name of an MCP server into all that an engine needs to reach it."""

from omniloop import v1
from omniloop.config import Config, McpServerConfig
from omniloop.errors import OmniloopError
from omniloop.service.status import CallError, Reason
from router_service.policy.keys import read_key, read_variable


def mcp_connection(config: Config, name: str) -> v1.McpConnection:
    """Returns the server as the config has it now, with its secrets read afresh."""
    if name not in config.mcp_servers:
        listed = ", ".join(config.mcp_servers) or "none"
        message = f"There is no MCP server {name[:100]!r}. The config has: {listed}."
        raise CallError(Reason.UNKNOWN_MCP_SERVER, message)
    try:
        return _connection(name, config.mcp_servers[name])
    except OmniloopError as error:
        message = f"The MCP server {name} cannot be used. {error}"
        raise CallError(Reason.MCP_UNAVAILABLE, message) from error


def _connection(name: str, server: McpServerConfig) -> v1.McpConnection:
    connection = v1.McpConnection(
        name=name,
        command=server.command,
        env=server.env,
        unconfined=server.unconfined,
        url=server.url,
        headers=server.headers,
        timeout_seconds=server.timeout_seconds,
    )
    for variable in server.pass_env:
        value = connection.env[variable] = read_variable(variable)
        connection.secrets.append(value)
    if key := read_key(server):
        connection.headers["Authorization"] = f"Bearer {key}"
        connection.secrets.append(key)
    return connection
