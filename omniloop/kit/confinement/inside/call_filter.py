"""Builds and installs the seccomp filter under which every command runs.

Mounts do not stop a connection to a Unix socket, and a shared network has omniloop's own ports in
it. So the filter hands each `connect` to a supervisor, and closes every other way to reach a
socket. It also closes the kernel's keyring, in which some programs keep their credentials.
"""

import errno
import os
import socket
import struct
from collections import namedtuple

from omniloop.kit.confinement.inside import kernel

_Numbers = namedtuple(
    "_Numbers", "arch seccomp socket socketpair connect sendto sendmsg sendmmsg keys"
)
_NUMBERS = {
    "x86_64": _Numbers(0xC000003E, 317, 41, 53, 42, 44, 46, 307, (248, 249, 250)),
    "aarch64": _Numbers(0xC00000B7, 277, 198, 199, 203, 206, 211, 269, (217, 218, 219)),
}
_IO_URING_SETUP = 425
_FIRST_X32_CALL = 0x40000000
_MSG_FASTOPEN = 0x20000000  # A send with this flag connects.
_SOCKET_TYPE_BITS = 0xF
_NETLINK = 16
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_CALL_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_ALLOW, _SUPERVISE, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000


def install(may_supervise: bool) -> int | None:
    """Installs the filter, and returns its listener.

    Where the kernel allows no supervisor, it returns None, and commands get no Unix sockets.
    """
    if (numbers := _NUMBERS.get(machine := os.uname().machine)) is None:
        raise OSError(errno.ENOTSUP, f"the sandbox does not support {machine}")
    # Without the first flag, which needs Linux 5.19, a signal makes a caller repeat its call.
    for flags in (_WAIT_KILLABLE | _NEW_LISTENER, _NEW_LISTENER) if may_supervise else ():
        try:
            return kernel.install_filter(numbers.seccomp, _program(numbers, True), flags)
        except OSError:
            continue
    kernel.install_filter(numbers.seccomp, _program(numbers, False), 0)
    return None


def _program(numbers: _Numbers, is_supervised: bool) -> bytes:
    allow, refuse, absent = (
        _step(_RETURN, it) for it in (_ALLOW, _FAIL | errno.EACCES, _FAIL | errno.ENOSYS)
    )
    # A datagram socket can send to any name without connecting.
    streams_only = (
        _argument(1)
        + _step(_AND, _SOCKET_TYPE_BITS)
        + _when(_IF_EQUAL, socket.SOCK_STREAM, allow)
        + _when(_IF_EQUAL, socket.SOCK_SEQPACKET, allow)
        + refuse
    )
    families = b"".join(
        _when(_IF_EQUAL, family, allow) for family in (socket.AF_INET, socket.AF_INET6, _NETLINK)
    )
    unix = _when(_IF_EQUAL, socket.AF_UNIX, streams_only) if is_supervised else b""
    no_fast_open = _when(_IF_ANY_BIT, _MSG_FASTOPEN, _step(_RETURN, _FAIL | errno.ENOTSUP)) + allow
    by_call = {
        numbers.connect: _step(_RETURN, _SUPERVISE) if is_supervised else allow,
        numbers.socket: _argument(0) + families + unix + refuse,
        numbers.socketpair: streams_only,
        numbers.sendto: _argument(3) + no_fast_open,
        numbers.sendmsg: _argument(2) + no_fast_open,
        numbers.sendmmsg: _argument(3) + no_fast_open,
        **dict.fromkeys((_IO_URING_SETUP, *numbers.keys), absent),
    }
    native = (
        _step(_LOAD, _CALL_NUMBER)
        + _when(_IF_AT_LEAST, _FIRST_X32_CALL, absent)
        + b"".join(_when(_IF_EQUAL, number, steps) for number, steps in by_call.items())
        + allow
    )
    return _step(_LOAD, _ARCH) + _when(_IF_EQUAL, numbers.arch, native) + absent


def _step(operation: int, value: int, skipped_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, skipped_if_not, value)


def _when(test: int, value: int, steps: bytes) -> bytes:
    """The steps must end in a return."""
    return _step(test, value, len(steps) // 8) + steps


def _argument(index: int) -> bytes:
    return _step(_LOAD, _ARGUMENTS + 8 * index)
