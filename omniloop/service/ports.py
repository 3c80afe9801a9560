"""Finds out whether a service can listen on an address, and if not, what is in the way."""

import errno
import socket
from contextlib import suppress
from pathlib import Path

from omniloop.config import EngineConfig, GatewayConfig, RouterConfig, split_address
from omniloop.errors import OmniloopError
from omniloop.service.channels import require_privacy

_TABLES: dict[type, str] = {RouterConfig: "[router]", GatewayConfig: "[gateway]"}


def require_address(config: RouterConfig | GatewayConfig | EngineConfig) -> None:
    """Raises unless the table's `listen` is free, and is on loopback or has TLS."""
    require_privacy(
        config.listen,
        private=config.tls is not None or config.allow_plaintext,
        remedy="Set tls.cert_file and tls.key_file in the config, or allow_plaintext = true.",
    )
    if problem := why_cannot_listen(config):
        raise OmniloopError(f"Cannot listen on {config.listen}: {problem}")


def why_cannot_listen(config: RouterConfig | GatewayConfig | EngineConfig) -> str:
    """Tries the table's `listen`. Returns the cause and the fix, or "" if the address is free."""
    host, port = split_address(config.listen)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        table = _TABLES.get(type(config), "the engine's table")
        change = f"another `listen` under {table} in omniloop.toml"
        if error.errno != errno.EADDRINUSE:
            return f"{reason}. Set {change}."
        return f"{reason} by {_listener(port)}. Stop it, or set {change}."
    return ""


def _listener(port: int) -> str:
    """Names the process that listens on the port, as far as this user may know it."""
    import psutil

    with suppress(psutil.Error):
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,) and each.pid:
                process = psutil.Process(each.pid)
                for path in (Path(file.path) for file in process.open_files()):
                    if path.name == "omniloop.db":
                        return f"the router of {path.parent} (process {process.pid})"
                return f"{process.name()} (process {process.pid})"
    return "another program"
