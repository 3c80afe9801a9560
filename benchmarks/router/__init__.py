"""These modules measure the router, fed by an engine with no agent behind it."""
