"""Follows the config file, so that a saved change takes effect with no restart."""

from pathlib import Path

import structlog

from omniloop.config import Config, config_path, load_config
from omniloop.errors import OmniloopError

log = structlog.get_logger()


class LiveConfig:
    """Reads the file again when it has changed. While it is faulty, the last good one stands."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._path = config_path(home)
        self._seen = self._fingerprint()
        self._config = load_config(home)

    def get(self) -> Config:
        """Returns the config as it is now."""
        if (fingerprint := self._fingerprint()) != self._seen:
            self._seen = fingerprint
            if fingerprint is None:
                # Editors save by replacing, and a lost file must not lift the router's caps.
                log.warning("config_kept", problem=f"{self._path} is missing or empty.")
                return self._config
            try:
                self._config = load_config(self.home)
                log.info("config_reloaded")
            except OmniloopError as error:
                log.warning("config_kept", problem=str(error))
        return self._config

    def _fingerprint(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return (status.st_ino, status.st_ctime_ns, status.st_size) if status.st_size else None
