"""The router appends events to logs here, and serves those logs to hosts."""
