"""The "pi" engine: one confined `pi --mode rpc` process for each open session."""
