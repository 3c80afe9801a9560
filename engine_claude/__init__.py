"""The "claude-code" engine: Claude Code, through the Claude Agent SDK."""
