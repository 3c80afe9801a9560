"""Runs the router and the local engines as processes, and keeps them running."""
