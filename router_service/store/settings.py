"""Stores the defaults for new sessions."""

from omniloop import v1
from router_service.store.table import Table


class Settings(Table):
    """The `settings` table, which has one row."""

    def get(self) -> v1.Settings:
        """Returns the settings."""
        row = self._one("SELECT * FROM settings")
        return v1.Settings(
            default_engine=row["default_engine"],
            default_model=row["default_model"],
            show_engine_picker=bool(row["show_engine_picker"]),
        )

    def put(self, settings: v1.Settings) -> None:
        """Replaces the settings."""
        self._run(
            "UPDATE settings SET default_engine = ?, default_model = ?, show_engine_picker = ?",
            settings.default_engine,
            settings.default_model,
            settings.show_engine_picker,
        )
