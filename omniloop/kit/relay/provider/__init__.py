"""Reaches a route's provider: its network, its credentials and its HTTP."""
