"""The router decides here what a request may do, and which route and keys it gets."""
