"""What the router must remember of engine services: how far it has read, and what they owe."""

from typing import NamedTuple

from router_service.store.table import Table


class Epoch(NamedTuple):
    """One process of an engine service, and where it was last reached."""

    id: str
    engine: str
    address: str


class Epochs(Table):
    """The `epochs` table. Rows stay, since a process that was given up on may come back."""

    def meet(self, epoch: Epoch) -> int:
        """Stores an epoch or its new address. Returns its place in the order of first meeting."""
        number: int = self._value(
            """INSERT INTO epochs (id, engine, address) VALUES (?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET address = excluded.address RETURNING number""",
            *epoch,
        )
        return number

    def cursor(self, epoch_id: str) -> int:
        """The last position of the epoch's outbox that is committed."""
        return int(self._value("SELECT cursor FROM epochs WHERE id = ?", epoch_id))

    def advance(self, epoch_id: str, cursor: int) -> None:
        """Moves the cursor. It belongs in the transaction that stores what was read."""
        self._run("UPDATE epochs SET cursor = ? WHERE id = ?", cursor, epoch_id)

    def with_turns(self) -> list[Epoch]:
        """The epochs that hold a turn."""
        rows = self._all(
            """SELECT id, engine, address FROM epochs WHERE id IN
            (SELECT epoch FROM turns INDEXED BY turns_pending WHERE state != 'ended')"""
        )
        return [Epoch(*row) for row in rows]


class Deletions(Table):
    """The `deletions` table: deleted sessions whose native state their home may still have."""

    def owed_by(self, home_id: str) -> list[str]:
        """The sessions that a home has yet to delete."""
        rows = self._all("SELECT session_id FROM deletions WHERE home_id = ?", home_id)
        return [row["session_id"] for row in rows]

    def add(self, session_id: str, home_id: str) -> None:
        """Notes that a home is to delete a session."""
        self._run("INSERT OR IGNORE INTO deletions VALUES (?, ?)", session_id, home_id)

    def settle(self, session_id: str, home_id: str) -> None:
        """Notes that it has."""
        self._run("DELETE FROM deletions WHERE session_id = ? AND home_id = ?", session_id, home_id)
