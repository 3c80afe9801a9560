"""The small programs that the kit puts around a native process."""
