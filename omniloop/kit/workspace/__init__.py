"""Snapshots of a session's files, the worktrees that sessions work in, and their changes."""
