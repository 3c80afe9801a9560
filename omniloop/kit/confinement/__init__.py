"""The sandbox in which the kit runs a session's commands, and the policy that it enforces."""
