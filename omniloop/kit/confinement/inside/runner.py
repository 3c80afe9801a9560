"""Has the service run a command in a session's sandbox, and stands in for that command meanwhile.

    python -I -S runner.py SOCKET run COMMAND [ARG...]
    python -I -S runner.py SOCKET ask

With `run`, the command gets this process's streams, variables, folder and signals, and ends if this
process is killed. With `ask`, the driver gets the standard input, and its answer is printed.

A request is its length in four bytes, and then fields with a NUL after each: the verb, the folder,
a digit for each stream that is sent along, the number of arguments, the arguments and the
variables. The reply is a verb, a status and a text.

An agent starts this for every command, so it imports only modules that are written in C.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

ENDED, ANSWERED, RUN_OUTSIDE = b"e", b"a", b"o"
MAX_STREAMS = 10

_CANNOT_RUN = 126
_KIND_BITS, _PIPE, _SOCKET = 0o170000, 0o010000, 0o140000
_FORWARDED = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM, _signal.SIGWINCH)


def main(socket_path: str, verb: str, arguments: list[str]) -> int:
    """Returns the status to exit with."""
    try:
        streams = [0, 1, 2, *filter(_is_channel, range(3, MAX_STREAMS))]
        service = _socket.socket(_socket.AF_UNIX)
        service.connect(socket_path)
        _send_request(service, verb, arguments, streams)
        for number in _FORWARDED:
            _signal.signal(number, lambda number, _: service.send(bytes([number])))
        reply = b"".join(iter(lambda: service.recv(1 << 16), b""))
    except OSError as error:
        reply = ENDED + bytes([_CANNOT_RUN]) + f"The sandbox cannot be reached: {error}\n".encode()
    kind, status, text = reply[:1], reply[1:2], reply[2:]
    if kind == RUN_OUTSIDE:
        _run_outside(arguments, text)
    stream = sys.stdout if kind == ANSWERED else sys.stderr
    stream.buffer.write(text if reply else b"The sandbox was closed.\n")
    stream.flush()
    return status[0] if status else _CANNOT_RUN


def _is_channel(number: int) -> bool:
    """An agent may talk to a command on more pipes or sockets. Any other file could lead out."""
    try:
        return posix.fstat(number).st_mode & _KIND_BITS in (_PIPE, _SOCKET)
    except OSError:
        return False


def _send_request(
    service: _socket.socket, verb: str, arguments: list[str], streams: list[int]
) -> None:
    encoded = [each.encode(sys.getfilesystemencoding(), "surrogateescape") for each in arguments]
    if verb == "ask":
        encoded = [sys.stdin.buffer.read()]
    variables = [b"%s=%s" % pair for pair in posix.environ.items()]
    fields = [verb.encode(), posix.getcwdb(), b"".join(b"%d" % number for number in streams)]
    request = b"\0".join([*fields, b"%d" % len(encoded), *encoded, *variables, b""])
    files = b"".join(number.to_bytes(4, sys.byteorder) for number in streams)
    service.sendmsg([len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, files)])
    service.sendall(request)


def _run_outside(arguments: list[str], variables: bytes) -> None:
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    env = dict(each.split(b"=", 1) for each in variables.split(b"\0") if each)
    posix.execve(arguments[0], arguments, env)


if __name__ == "__main__":
    posix._exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
