"""Stores the hosts' tokens. Their secrets are random, so a plain hash of each is enough."""

import hashlib
import sqlite3
from datetime import datetime, timedelta

from omniloop import v1
from router_service.store.table import Table, enum_value, enum_word, now


class Tokens(Table):
    """The `tokens` table."""

    def add(
        self, name: str, secret: bytes, scope: v1.Scope.ValueType, lifetime: timedelta | None
    ) -> None:
        """Stores a token under a name that is free."""
        sql = "INSERT INTO tokens VALUES (?, ?, ?, ?, ?)"
        expire_time = None if lifetime is None else now(lifetime)
        self._run(sql, name, _hash(secret), enum_word(v1.Scope, scope), now(), expire_time)

    def with_secret(self, secret: bytes) -> v1.Token | None:
        """Returns the token, also if it has expired."""
        row = self._one("SELECT * FROM tokens WHERE hash = ?", _hash(secret))
        return _read(row) if row else None

    def has(self, name: str) -> bool:
        """Tells whether a name is taken."""
        return bool(self._value("SELECT 1 FROM tokens WHERE name = ?", name))

    def count(self) -> int:
        """Counts them all."""
        return int(self._value("SELECT count(*) FROM tokens"))

    def listed(self) -> list[v1.Token]:
        """Returns them all, in order of name."""
        return [_read(row) for row in self._all("SELECT * FROM tokens ORDER BY name")]

    def delete(self, name: str) -> bool:
        """Deletes a token, and tells whether there was one."""
        return bool(self._execute("DELETE FROM tokens WHERE name = ?", (name,)).rowcount)


def _hash(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()


def _read(row: sqlite3.Row) -> v1.Token:
    token = v1.Token(name=row["name"], scope=enum_value(v1.Scope, row["scope"]))
    token.create_time.FromDatetime(datetime.fromisoformat(row["create_time"]))
    if row["expire_time"]:
        token.expire_time.FromDatetime(datetime.fromisoformat(row["expire_time"]))
    return token
