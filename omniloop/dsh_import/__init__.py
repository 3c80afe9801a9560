"""Reads a dsh home: its routes and its sessions. Nothing here writes to it, or runs dsh."""
