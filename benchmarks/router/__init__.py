"""Measures of the router, fed by an engine with no agent behind it."""
