"""Makes each connection that a command asks for, or refuses it.

The supervisor connects by itself, with its own copy of the address. If it only checked the address
and let the call go on, another thread could change the address in between.
"""

import _thread
import errno
import os
import socket
import struct
import sys

from omniloop.kit.confinement.inside import kernel
from omniloop.service.port_marks import is_listened_on, is_local, is_omniloops

PROXY_PORT = 61080
"""The service's proxy has this port in a network of a sandbox's own. Linux never hands it out."""

_MAX_ADDRESS_BYTES = 128
_MAX_WAITING_CALLS = 1000
_DISCONNECT = bytes(16)


def can_supervise() -> bool:
    """Tells whether this kernel lets us use the memory and the sockets of our descendants."""
    try:
        major, minor = map(int, os.uname().release.replace("-", ".").split(".")[:2])
        os.close(kernel.copy_file(os.getpid(), 0))
        with open("/proc/sys/kernel/yama/ptrace_scope") as scope:
            return (major, minor) >= (5, 9) and int(scope.read()) < 2
    except FileNotFoundError:
        return (major, minor) >= (5, 9)
    except (OSError, ValueError):
        return False


class Supervisor:
    """Answers the calls of one filter, each in a thread, since a connection may take minutes."""

    def __init__(self, listener: int, has_own_network: bool) -> None:
        self._listener = listener
        self._has_own_network = has_own_network

    def run(self) -> None:
        """Never returns."""
        while True:
            try:
                call = kernel.next_call(self._listener)
                if _thread._count() < _MAX_WAITING_CALLS:
                    _thread.start_new_thread(self._answer, (call,))
                else:
                    kernel.finish_call(self._listener, call, errno.EAGAIN)
            except FileNotFoundError:
                continue  # The caller was killed.

    def _answer(self, call: kernel.Call) -> None:
        error = errno.EINVAL
        try:
            self._connect(call)
            error = 0
        except OSError as failure:
            error = failure.errno or errno.ECONNREFUSED
        finally:
            try:  # noqa: SIM105
                kernel.finish_call(self._listener, call, error)
            except FileNotFoundError:
                pass

    def _connect(self, call: kernel.Call) -> None:
        theirs, pointer, size = call.arguments[:3]
        theirs, size = theirs & 0x7FFFFFFF, min(size & 0xFFFFFFFF, _MAX_ADDRESS_BYTES)
        pid = int(_field(f"/proc/{call.thread}/status", "Tgid:"))
        address = kernel.read_memory(pid, pointer, size)
        with _as_socket(kernel.copy_file(pid, theirs)) as own:
            kernel.require_waiting(self._listener, call)
            if own.family == socket.AF_UNIX:
                with _connected_inside(own.type, pid, address[2:]) as fresh:
                    flags = int(_field(f"/proc/{pid}/fdinfo/{theirs}", "flags:"), 8)
                    os.set_blocking(fresh.fileno(), not flags & os.O_NONBLOCK)
                    flags &= os.O_CLOEXEC
                    kernel.replace_file(self._listener, call, theirs, fresh.fileno(), flags)
            elif own.type != socket.SOCK_STREAM or (target := _ip_and_port(address)) is None:
                kernel.connect(own.fileno(), address)
            elif self._has_own_network and not _stays_inside(own, *target):
                _connect_through_proxy(own, *target)
            elif is_omniloops(*target):
                raise OSError(errno.EACCES, "")
            else:
                kernel.connect(own.fileno(), address)


def _as_socket(fd: int) -> socket.socket:
    try:
        return socket.socket(fileno=fd)
    except OSError:
        os.close(fd)
        raise


def _field(path: str, name: str) -> str:
    with open(path, "rb") as lines:
        return next(line.split()[1].decode() for line in lines if line.startswith(name.encode()))


def _ip_and_port(address: bytes) -> tuple[str, int] | None:
    family, port = int.from_bytes(address[:2], sys.byteorder), int.from_bytes(address[2:4])
    if family == socket.AF_INET and len(address) >= 8:
        return socket.inet_ntop(family, address[4:8]), port
    if family == socket.AF_INET6 and len(address) >= 24:
        return socket.inet_ntop(family, address[8:24]), port
    return None


def _connected_inside(kind: int, pid: int, name: bytes) -> socket.socket:
    """Connects a new Unix socket, which the caller gets only if its server is in the sandbox."""
    fresh = socket.socket(socket.AF_UNIX, kind)
    try:
        if name.startswith(b"\0"):
            fresh.connect(name)
        else:
            _connect_to_file(fresh, pid, os.fsdecode(name.partition(b"\0")[0]))
        server, _, _ = struct.unpack(
            "iII", fresh.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        if server == 0:  # It has no id in our namespace.
            raise OSError(errno.EACCES, "")
    except OSError:
        fresh.close()
        raise
    return fresh


def _connect_to_file(fresh: socket.socket, pid: int, path: str) -> None:
    if path.startswith("/proc/self/"):
        path = path.replace("self", str(pid), 1)
    file = os.open(os.path.join(f"/proc/{pid}/cwd", path), os.O_PATH)
    try:
        if os.fstatvfs(file).f_flag & os.ST_RDONLY:  # No command could have made it.
            raise OSError(errno.EACCES, "")
        fresh.connect(f"/proc/self/fd/{file}")
    finally:
        os.close(file)


def _stays_inside(own: socket.socket, ip: str, port: int) -> bool:
    try:
        own.getpeername()  # Some programs call again, to learn whether they are connected.
    except OSError:
        return is_local(ip) and (port == PROXY_PORT or is_listened_on(port))
    return True


def _connect_through_proxy(own: socket.socket, ip: str, port: int) -> None:
    """Asks the proxy for a tunnel, for a program that knows nothing of it."""
    proxy, was_blocking = "127.0.0.1", os.get_blocking(own.fileno())
    if own.family == socket.AF_INET6:
        own.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        proxy = f"::ffff:{proxy}"
    target = f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"
    os.set_blocking(own.fileno(), True)
    try:
        own.connect((proxy, PROXY_PORT))
        own.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        head = b""
        # What follows the head is the server's, and must stay for the caller.
        while not head.endswith(b"\r\n\r\n") and (byte := own.recv(1)):
            head += byte
        if not head.startswith(b"HTTP/1.1 200"):
            kernel.connect(own.fileno(), _DISCONNECT)
            own.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # Reading it clears it.
            raise OSError(errno.EACCES if b" 403 " in head else errno.ECONNREFUSED, "")
    finally:
        os.set_blocking(own.fileno(), was_blocking)
