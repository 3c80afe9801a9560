"""The kit runs one session here: its turns, its budgets and its native conversation.

A `Conversation` is the driver's object for a session that is open on its engine. A `Connection` is
the kit's side of one conversation. The session's `Connector` opens, compares and closes them.
"""
