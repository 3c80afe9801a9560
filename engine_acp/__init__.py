"""Runs any agent that speaks ACP as an engine. See docs/engines/acp.md."""
