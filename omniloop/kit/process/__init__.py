"""Holds the small programs that the kit puts around a native process."""
