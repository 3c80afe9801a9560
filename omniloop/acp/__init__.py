"""Serves editors as an ACP agent, which is a client of the router. See docs/editors.md."""
