"""The router keeps all its state in one SQLite database. All SQL is in this package."""

from router_service.store.database import Store
from router_service.store.sessions import Hidden, StoredSession
from router_service.store.tables import Tables
from router_service.store.transaction import Transaction
from router_service.store.turns import StoredTurn, TurnState

__all__ = ["Hidden", "Store", "StoredSession", "StoredTurn", "Tables", "Transaction", "TurnState"]
