"""Lets an agent ask other engines, as an MCP server. See docs/agents-as-hosts.md."""
