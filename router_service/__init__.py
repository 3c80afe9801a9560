"""The router: it binds sessions to engines, keeps their logs, and serves hosts."""
