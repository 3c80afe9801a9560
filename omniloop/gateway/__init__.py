"""Serves `RouterService` over HTTP, as a client of the router. See docs/http.md."""
