"""The tools that omniloop adds to an engine's own: the host's, and those of MCP servers."""
