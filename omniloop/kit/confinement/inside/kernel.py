"""The Linux calls that Python does not offer."""

import ctypes
import fcntl
import os
import struct
from collections import namedtuple

_PR_SET_DUMPABLE = 4
_PR_SET_NAME = 15
_SET_MODE_FILTER = 1
_PIDFD_GETFD = 438
_RECEIVE, _SEND, _IS_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FD = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")

_libc = ctypes.CDLL(None, use_errno=True)

Call = namedtuple("Call", "id thread arguments")
"""A system call that waits for its supervisor."""


def hide_from_tools(name: str) -> None:
    """Keeps this process's memory and files from its user's other processes, and renames it."""
    _checked(_libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0))
    _libc.prctl(_PR_SET_NAME, name.encode(), 0, 0, 0)


def install_filter(seccomp_call: int, program: bytes, flags: int) -> int:
    """Puts this process and its descendants under a filter. Returns its listener, if it has one."""
    code = ctypes.create_string_buffer(program, len(program))
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    return _checked(_libc.syscall(seccomp_call, _SET_MODE_FILTER, flags, described))


def next_call(listener: int) -> Call:
    """Waits for a call that a filter has held."""
    call_id, thread, _, _, _, _, *arguments = _NOTIFICATION.unpack(
        fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
    )
    return Call(call_id, thread, arguments)


def require_waiting(listener: int, call: Call) -> None:
    """Raises `OSError` if the caller has gone, since its id could then be another thread's."""
    fcntl.ioctl(listener, _IS_VALID, struct.pack("Q", call.id))


def finish_call(listener: int, call: Call, error: int) -> None:
    """Makes the call return 0, or fail with this error number."""
    fcntl.ioctl(listener, _SEND, struct.pack("QqiI", call.id, 0, -error, 0))


def replace_file(listener: int, call: Call, theirs: int, ours: int, flags: int) -> None:
    """Puts one of our open files in place of one of the caller's."""
    fcntl.ioctl(listener, _ADD_FD, struct.pack("QIIII", call.id, _SET_FD, ours, theirs, flags))


def copy_file(pid: int, theirs: int) -> int:
    """Returns a descriptor of ours for a file that another process has open."""
    process = os.pidfd_open(pid)
    try:
        return _checked(_libc.syscall(_PIDFD_GETFD, process, theirs, 0))
    finally:
        os.close(process)


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Returns bytes of another process's."""
    copy = ctypes.create_string_buffer(size)
    ours, theirs = (struct.pack("PN", at, size) for at in (ctypes.addressof(copy), address))
    one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    count = _checked(_libc.process_vm_readv(pid, ours, one, theirs, one, no_flags))
    return copy.raw[:count]


def connect(socket_fd: int, address: bytes) -> None:
    """Connects a socket to an address that is in the kernel's own form."""
    _checked(_libc.connect(socket_fd, address, len(address)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
