"""Installs the plugin in clients/dsh into dsh, and connects it to the router."""
