"""The programs that run in a sandbox, or lead into one. They use only the standard library."""
