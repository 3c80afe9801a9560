"""The router's SQLite database. All SQL is in this package."""

from router_service.store.database import Store, Transaction
from router_service.store.sessions import StoredSession
from router_service.store.tables import Tables
from router_service.store.turns import StoredTurn, TurnState

__all__ = ["Store", "StoredSession", "StoredTurn", "Tables", "Transaction", "TurnState"]
