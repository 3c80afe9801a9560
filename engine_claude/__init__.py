"""The "claude-code" engine, which runs the Claude Code that comes with the Claude Agent SDK."""
