"""The kit runs one session here: its turns, its budgets and its native conversation."""
