"""Marks the ports on which omniloop's own servers listen, so that no sandbox connects to them.

A mark is an abstract Unix socket. It has the reach that the port has, which is one network
namespace, and it ends with its process. Only Linux has such sockets. Sandboxes import this module,
so it uses nothing but the standard library.
"""

import errno
import socket
import sys

_LISTENING = "0A"


class PortMark:
    """Marks a port until it is closed."""

    def __init__(self, port: int) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            if sys.platform == "linux":
                self._socket.bind(_name(port))
        except OSError:
            pass  # A server on another address has the same port, and has marked it.

    def close(self) -> None:
        """Removes the mark."""
        self._socket.close()


def is_omniloops(address: str, port: int) -> bool:
    """Tells whether a connection to this IP address and port would reach a marked server."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as trial:
        return trial.connect_ex(_name(port)) == 0 and is_local(address)


def is_local(address: str) -> bool:
    """Tells whether an IP address is one of this network namespace's own."""
    address = address.removeprefix("::ffff:") if "." in address else address
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
            trial.bind((address, 0))
    except OSError as error:
        return error.errno != errno.EADDRNOTAVAIL
    return True


def is_listened_on(port: int) -> bool:
    """Tells whether any TCP server in this network namespace has this port."""
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        try:
            with open(table) as rows:  # noqa: PTH123
                for row in rows:
                    _, local, _, state, *_ = row.split()
                    if state == _LISTENING and local.endswith(f":{port:04X}"):
                        return True
                    if state not in ("st", _LISTENING):  # The kernel lists servers first.
                        break
        except FileNotFoundError:
            continue
    return False


def _name(port: int) -> str:
    return f"\0omniloop/port/{port}"
