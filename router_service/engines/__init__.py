"""The router keeps its links to engine services here, and hands them turns."""
