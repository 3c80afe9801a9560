"""One gRPC API over four coding agents: Claude Code, Codex, Pi and dsh."""
